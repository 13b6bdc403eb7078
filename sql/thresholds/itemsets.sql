-- Finds itemset thresholds iteratively, for top_k and for runs that set no threshold. Each group's threshold decreases until it
-- yields enough results. An iteration that exceeds its pattern limit is aborted, and retried with higher thresholds.

-- A query for the group_id and score of each current result. The score is the measure that top_k ranks by, or for leverage a
-- lower bound on the count. For rules it lists only those with one consequent item, which are cheap to generate and are a lower
-- bound on all rules.
CREATE FUNCTION build_result_counts_sql(options options, source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN options.routine IN ('mine_itemsets', 'compare', 'mine_negative_rules')
        THEN format('SELECT group_id, %s AS score FROM pg_temp.sqlmine_itemsets WHERE is_selected',
                    coalesce(options.rank_by, 'count'))
        WHEN selects_significant_rules(options) THEN 'SELECT group_id, count AS score FROM pg_temp.sqlmine_significant_rules'
        ELSE format('SELECT a.group_id, %s AS score %s',
                    CASE options.rank_by WHEN 'value' THEN 'u.value'
                                         WHEN 'leverage' THEN 'r.count - a.count * c.count / a.basket_count'
                                         ELSE 'r.count' END,
                    build_rule_filter_sql(options, source, format('generate_single_consequent_rules(%s)', get_run_seed()))) END
$$;

-- For each group with at least target_count results, sets min_count to the score of the result at that rank.
-- group_ids lists those groups.
CREATE FUNCTION set_top_k_thresholds(options options, source source_description, target_count integer,
                                     OUT result_count bigint, OUT group_ids integer[])
LANGUAGE plpgsql SET join_collapse_limit = 1 SET enable_mergejoin = off AS $$
DECLARE
    v_min_counts bigint[];
BEGIN
    EXECUTE format($q$
        SELECT count(*), array_agg(group_id) FILTER (WHERE rank = $1), array_agg(score) FILTER (WHERE rank = $1)
        FROM (SELECT group_id, score, row_number() OVER (PARTITION BY group_id ORDER BY score DESC) AS rank
              FROM (%s) results JOIN pg_temp.sqlmine_groups USING (group_id)
              WHERE score >= coalesce(min_count, 0)) ranked$q$,
        build_result_counts_sql(options, source))
    INTO result_count, group_ids, v_min_counts USING target_count;
    PERFORM set_min_counts(group_ids, v_min_counts);
END $$;

-- Mines the itemsets at the thresholds that it finds, and returns whether they are within the limit. The initial thresholds are
-- the minimum. Unless is_exact, it accepts fewer than target_count results after an overflow, or after timeout_seconds.
CREATE FUNCTION search_itemset_thresholds(run run, target_count integer, is_exact boolean, timeout_seconds numeric DEFAULT NULL,
                                          max_initial_threshold bigint DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    v_start_time timestamptz := clock_timestamp();
    v_max_pattern_count bigint := least(get_max_pattern_count(run.options),
                                        30000 + 10::bigint * target_count * (SELECT count(*) FROM pg_temp.sqlmine_groups));
    v_result_count bigint := 0;
    v_finished_group_ids integer[];
    v_is_final_iteration boolean := false;
BEGIN
    PERFORM start_threshold_search(25, max_initial_threshold);
    LOOP
        IF find_itemsets(run, v_max_pattern_count) THEN
            PERFORM decode_and_filter_itemsets(run);
            SELECT * INTO v_result_count, v_finished_group_ids FROM set_top_k_thresholds(run.options, run.source, target_count);
            -- The next iteration takes about as long as all the previous ones.
            EXIT WHEN v_is_final_iteration OR get_seconds_since(v_start_time) * 2 > timeout_seconds;
            EXIT WHEN NOT decrease_thresholds(v_finished_group_ids);
            CONTINUE;
        END IF;

        CONTINUE WHEN increase_thresholds() AND NOT coalesce(get_seconds_since(v_start_time) > timeout_seconds, false);
        IF v_is_final_iteration OR timeout_seconds IS NOT NULL AND v_result_count = 0 THEN
            RETURN false;
        ELSIF NOT is_exact AND v_result_count > 0 THEN
            PERFORM restore_feasible_thresholds();
            v_is_final_iteration := true;
            v_max_pattern_count := get_max_pattern_count(run.options);
        ELSIF v_max_pattern_count < get_max_pattern_count(run.options) THEN
            v_max_pattern_count := least(get_max_pattern_count(run.options), v_max_pattern_count * 20);
        ELSE
            RETURN false;
        END IF;
    END LOOP;

    IF (run.options).keep = 'maximal' THEN
        -- Which itemsets are maximal depends on the threshold.
        PERFORM find_itemsets(run, get_max_pattern_count(run.options));
        PERFORM decode_and_filter_itemsets(run);
    END IF;
    PERFORM delete_infrequent_itemsets();
    PERFORM log_plan(jsonb_build_object('min_count', min(min_count))) FROM pg_temp.sqlmine_groups;
    RETURN true;
END $$;

-- Unless basket_count is NULL, appends the equivalent min_support that has the fewest digits.
CREATE FUNCTION format_min_count_option(min_count bigint, basket_count bigint) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN concat('min_count => ', min_count, (
    SELECT format(' (min_support => %s)', min_support)
    FROM generate_series(0, 18) digit_count, trunc(min_count::numeric(40, 20) / basket_count, digit_count) min_support
    WHERE ceil(min_support * basket_count) = min_count ORDER BY digit_count LIMIT 1));

-- The current thresholds, as the options that would reproduce them.
CREATE FUNCTION format_thresholds() RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT CASE WHEN count(*) = 1
            THEN format_min_count_option(min(min_count), min(basket_count))
            ELSE format('a min_count for each group, from %s to %s', min(min_count), max(min_count)) END
        FROM pg_temp.sqlmine_groups);
END $$;

-- For a run that sets no threshold: targets 250 itemsets or single-consequent rules, each of which occurs in several baskets.
CREATE FUNCTION search_automatic_thresholds(run run, timeout_seconds numeric DEFAULT NULL,
                                            max_initial_threshold bigint DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_automatic_min_counts((run.options).group_min_count);
    RETURN search_itemset_thresholds(run, 250, false, timeout_seconds, max_initial_threshold);
END $$;

-- max_results limits the final rows. If the options filter the mined itemsets, the search may exceed it.
CREATE FUNCTION get_max_pattern_count(options options) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN options.keep <> 'all' OR options.min_size > 1 OR get_required_items(options) IS NOT NULL
                     OR NOT has_fixed_threshold(options) OR options.routine = 'compare'
                     OR filters_by_measures(options)
                THEN greatest(options.max_results, 10000000) ELSE options.max_results END
$$;

-- Mines the tid-lists into decoded itemsets, at fixed or searched thresholds. Returns whether they are within the limit.
CREATE FUNCTION find_requested_itemsets(run run, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    c_searches_top_k constant boolean :=
        c_options.top_k IS NOT NULL AND coalesce(c_options.rank_by, 'count') IN ('count', 'leverage');
    v_max_size integer;
BEGIN
    PERFORM store_null_models(c_options, run.source) WHERE selects_significant_rules(c_options);
    PERFORM apply_item_options(run);
    PERFORM set_thresholds(c_options);
    IF searches_by_value(c_options) THEN
        RETURN search_by_value(run, max_pattern_count);
    ELSIF c_searches_top_k AND c_options.keep <> 'maximal' THEN
        RAISE NOTICE 'searching for the threshold of top_k => %', c_options.top_k;
        RETURN search_itemset_thresholds(run, c_options.top_k, is_exact => true);
    ELSIF selects_significant_rules(c_options) THEN
        v_max_size := search_significant_rules(run);
        PERFORM emit_warning(format(
            'neither min_support nor min_count is set, so the run chose %s and max_size => %s, and keeps only the strongest '
            'rules that chance does not explain', format_thresholds(), v_max_size))
        FROM pg_temp.sqlmine_significant_rules WHERE v_max_size IS NOT NULL LIMIT 1;
        RETURN v_max_size IS NOT NULL;
    ELSIF c_options.min_support IS NULL AND c_options.min_count IS NULL THEN
        RAISE NOTICE 'searching for an automatic threshold';
        IF NOT search_automatic_thresholds(run) THEN
            RETURN false;
        END IF;
        PERFORM emit_warning('neither min_support nor min_count is set, so the run chose ' || format_thresholds())
        FROM pg_temp.sqlmine_groups LIMIT 1;
    ELSIF (CASE WHEN uses_negative_border(c_options) THEN find_itemsets_by_border(run, max_pattern_count)
                ELSE find_itemsets(run, max_pattern_count) END) THEN
        PERFORM decode_and_filter_itemsets(run);
        IF c_searches_top_k THEN
            PERFORM set_top_k_thresholds(c_options, run.source, c_options.top_k);
            PERFORM delete_infrequent_itemsets();
        END IF;
    ELSE
        RETURN false;
    END IF;
    RETURN true;
END $$;

-- Decodes the encoded itemsets, and sets their is_selected.
CREATE FUNCTION decode_and_filter_itemsets(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
BEGIN
    IF c_options.routine = 'mine_rules' AND coalesce(c_options.min_support, c_options.min_count) IS NOT NULL THEN
        PERFORM check_rule_lower_bound(run);
    END IF;
    IF is_pruned_search(c_options) THEN
        PERFORM delete_dominated_itemsets(c_options.keep);
    ELSIF get_required_items(c_options) IS NOT NULL AND c_options.routine <> 'mine_itemsets'
          AND NOT searches_by_value(c_options) THEN
        PERFORM count_unrequired_subsets(run.plan);
    END IF;
    PERFORM log_stage('itemsets', format('found %s itemsets', format_count(count(*)))) FROM pg_temp.sqlmine_frequent_itemsets;
    PERFORM decode_itemsets(c_options, run.source);
    IF c_options.keep <> 'all' AND NOT is_pruned_search(c_options) THEN
        PERFORM deselect_dominated_itemsets(c_options);
    END IF;
    PERFORM prepare_rule_filters(c_options, run.source);
    PERFORM count_itemset_customers(run) WHERE c_options.min_customer_count IS NOT NULL;
END $$;
