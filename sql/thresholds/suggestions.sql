-- The options that a result limit error suggests. Each suggestion follows from an upper bound on every table that the run writes.

-- The maximum number of rules from one itemset, indexed by itemset size.
CREATE FUNCTION compute_max_rules_per_itemset(options options) RETURNS numeric[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT CASE WHEN options.routine IN ('mine_rules', 'derive_rules')
                    THEN count_candidate_rules(size, size, 0, options.max_consequent)
                    WHEN options.routine = 'mine_negative_rules'
                    THEN (SELECT 2 * max(item_count) FROM pg_temp.sqlmine_groups) END
        FROM generate_series(1, 40) size);
END $$;

-- The number of rows of the items table, for each support count.
CREATE FUNCTION count_items_by_support() RETURNS TABLE (count bigint, item_count bigint)
LANGUAGE sql STABLE AS $$
    SELECT i.count, count(*) FROM pg_temp.sqlmine_items i JOIN pg_temp.sqlmine_groups g USING (group_id)
    WHERE i.count >= g.min_count GROUP BY i.count
$$;

-- An upper bound on the row count of any result table. itemset_counts is indexed by itemset size.
CREATE FUNCTION compute_max_row_count(options options, item_count numeric, itemset_counts numeric[]) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT greatest(item_count, sum(itemset_count) FILTER (WHERE options.routine <> 'derive_rules'),
                            sum(itemset_count * rules_per_itemset))
            FROM unnest(itemset_counts, compute_max_rules_per_itemset(options)) levels (itemset_count, rules_per_itemset));
END $$;

-- NULL without a fixed threshold: max_size changes a searched threshold, so no size is known to be within max_results.
CREATE FUNCTION find_max_size_within_limit(options options, itemset_counts numeric[]) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_item_count constant numeric := (SELECT sum(item_count) FROM count_items_by_support());
    v_max_size integer;
BEGIN
    FOR v_size IN greatest(options.min_size, 1 + (options.routine = 'mine_rules')::integer) .. cardinality(itemset_counts) LOOP
        EXIT WHEN NOT has_fixed_threshold(options)
               OR compute_max_row_count(options, c_item_count, itemset_counts[: v_size]) > options.max_results;
        v_max_size := v_size;
    END LOOP;
    RETURN v_max_size;
END $$;

-- After a completed search: the highest min_count at which a table may exceed max_results. NULL if no table can.
CREATE FUNCTION find_max_overflowing_count(options options) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_rules_per_itemset constant numeric[] := compute_max_rules_per_itemset(options);
BEGIN
    RETURN (
        WITH upper_bounds (count, item_count, itemset_count, rule_count) AS (
            SELECT count, item_count, 0, 0 FROM count_items_by_support()
            UNION ALL
            SELECT count, 0, count(*), count(*) * c_rules_per_itemset[cardinality(item_ids)]
            FROM pg_temp.sqlmine_frequent_itemsets GROUP BY count, cardinality(item_ids)
        )
        SELECT max(count)
        FROM (SELECT count, greatest(sum(item_count) OVER by_descending_count, sum(itemset_count) OVER by_descending_count,
                                     sum(rule_count) OVER by_descending_count) AS max_row_count
              FROM upper_bounds WINDOW by_descending_count AS (ORDER BY count DESC)) cumulative_bounds
        WHERE max_row_count > options.max_results);
END $$;

-- After an aborted search: the lowest threshold that one or two seconds of mining prove to be within max_results.
CREATE FUNCTION find_min_count_within_limit(run run) RETURNS bigint
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    v_start_time timestamptz := clock_timestamp();
    c_elapsed_seconds constant numeric := get_run_seconds();
    v_timeout_seconds numeric := 1.5;
    v_is_within_limit boolean;
    v_options options := run.options;
BEGIN
    v_options.algorithm := 'auto';
    run.options := v_options;
    -- One slow iteration must not use up the time of the fast iterations at higher thresholds.
    run.plan.iteration_timeout := 0.2 + (run.plan).row_count / 2000000.0;
    PERFORM start_search_after_overflow();
    WHILE has_untried_thresholds(tolerance => 1.1) AND get_seconds_since(v_start_time) < v_timeout_seconds LOOP
        v_is_within_limit := find_itemsets(run, least(v_options.max_results, 200000));
        IF (CASE WHEN v_is_within_limit THEN find_max_overflowing_count(run.options) IS NULL END) THEN
            PERFORM decrease_thresholds();
            -- Refining the threshold gets less time than writing max_results rows would take, and none after a long run.
            v_timeout_seconds := least(v_timeout_seconds, greatest(0.4, v_options.max_results / 1000000.0),
                                       6 - c_elapsed_seconds);
        ELSE
            PERFORM increase_thresholds();
        END IF;
    END LOOP;
    PERFORM restore_feasible_thresholds();
    RETURN (SELECT max(min_count) FROM pg_temp.sqlmine_groups);
END $$;

-- NULL if no item is frequent at suggested_count.
CREATE FUNCTION format_suggested_count(source source_description, suggested_count bigint) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT format_min_count_option(suggested_count, CASE WHEN cardinality(source.group_by) = 0 THEN max(basket_count) END)
            FROM pg_temp.sqlmine_groups HAVING suggested_count <= (SELECT max(count) FROM pg_temp.sqlmine_items));
END $$;

CREATE FUNCTION build_overflow_hint(run run) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    -- Apriori has counted its first levels exactly. Any other level has at most one itemset for each combination of items.
    v_max_size integer := find_max_size_within_limit(run.options, ARRAY(
        SELECT coalesce((SELECT nullif(count(*), 0) FROM pg_temp.sqlmine_frequent_itemsets
                         WHERE get_work_table('level_itemsets') IS NOT NULL AND cardinality(item_ids) = itemset_size),
                        (SELECT sum(count_subsets(item_count, itemset_size) - count_subsets(item_count, itemset_size - 1))
                         FROM pg_temp.sqlmine_groups WHERE item_count > 0))
        FROM generate_series(1, 40) itemset_size));
    v_min_count bigint := find_min_count_within_limit(run);
BEGIN
    RETURN 'Raise min_support, set max_size, or raise max_results.'
           || format_suggestions('max_size => ' || v_max_size, format_suggested_count(run.source, v_min_count));
END $$;

-- The hint for items or rules that exceed max_results, once every frequent itemset is known.
CREATE FUNCTION build_limit_hint(run run, result_kind text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_options options := run.options;
    v_itemset_counts numeric[] := ARRAY(SELECT count(*) FROM pg_temp.sqlmine_frequent_itemsets
                                        GROUP BY cardinality(item_ids) ORDER BY cardinality(item_ids));
    v_item_count numeric := (SELECT coalesce(sum(item_count), 0) FROM count_items_by_support());
    v_size_suggestion text;
    v_threshold_suggestion text;
BEGIN
    v_options.max_consequent := 1;
    IF result_kind = 'rules' THEN
        v_size_suggestion := 'max_consequent => 1'
            || CASE WHEN compute_max_row_count(v_options, v_item_count, v_itemset_counts) <= v_options.max_results THEN ''
                    ELSE ' with max_size => ' || find_max_size_within_limit(v_options, v_itemset_counts) END;
    END IF;
    -- A pruned search for maximal itemsets gives no bound on the maximal itemsets at a higher threshold.
    IF (run.options).routine <> 'derive_rules' AND NOT (v_options.keep = 'maximal' AND is_pruned_search(v_options)) THEN
        v_threshold_suggestion := format_suggested_count(run.source,
            greatest(find_max_overflowing_count(run.options) + 1, (SELECT max(min_count) FROM pg_temp.sqlmine_groups)));
    END IF;
    RETURN CASE WHEN (run.options).routine = 'derive_rules'
                THEN 'Raise min_confidence, set max_consequent or top_k, or raise max_results.'
                WHEN result_kind = 'rules'
                THEN 'Raise min_confidence or min_support, set max_consequent or max_size, or raise max_results.'
                ELSE 'The items table has a row for each frequent item. Raise min_support or max_results.' END
           || format_suggestions(
                  v_size_suggestion, v_threshold_suggestion,
                  CASE WHEN result_kind <> 'rules' OR coalesce(v_size_suggestion, v_threshold_suggestion) IS NULL
                       THEN format_max_results_option(compute_max_row_count(run.options, v_item_count, v_itemset_counts)) END);
END $$;

CREATE FUNCTION raise_itemset_limit_error(run run, exceeded_limit bigint) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_result_limit_error(run.options, 'itemsets', CASE WHEN searches_by_value(run.options)
        THEN 'Every combination of the items of one valuable basket may reach the threshold. Set max_size, max_basket_size or '
             'min_count, or raise min_value.'
        ELSE build_overflow_hint(run) END, exceeded_limit)
$$;

-- Returns row_count, of a table of items or rules. If it exceeds max_results, raises an error that suggests other options.
CREATE FUNCTION check_result_limit(run run, result_kind text, row_count bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM raise_result_limit_error(run.options, result_kind, build_limit_hint(run, result_kind))
    WHERE row_count > (run.options).max_results;
    RETURN row_count;
END $$;
