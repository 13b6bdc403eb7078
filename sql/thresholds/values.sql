-- Finds the itemsets that reach min_value, and the value threshold of top_k.
--
-- pg_temp.sqlmine_value_thresholds has, for each group:
--   threshold           the current one
--   listing_ratio       the search also lists some itemsets that reach this fraction of it, as a bound for the next threshold
--   feasible_threshold  the lowest threshold that gave too few results
--   overflow_threshold  the highest threshold that overflowed
--   scale               the initial threshold
--   kth_value           the value of the result at rank top_k

-- The initial threshold is the value of the item at rank top_k, or else the lowest positive value of an item. If single items are
-- results, that threshold gives enough of them, so no itemset below it is listed.
CREATE FUNCTION start_value_search(options options, plan execution_plan) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_has_single_items constant boolean := options.routine = 'mine_itemsets' AND coalesce(options.min_size, 1) = 1
        AND num_nonnulls(options.must_contain, options.across, options.min_customer_count) = 0;
BEGIN
    PERFORM create_work_table(plan, 'value_thresholds', 'group_id integer, threshold float8, listing_ratio float8, '
        'feasible_threshold float8, overflow_threshold float8, scale float8, kth_value numeric');
    INSERT INTO pg_temp.sqlmine_value_thresholds (group_id, threshold)
    SELECT group_id, coalesce(options.min_value, '-Infinity') FROM pg_temp.sqlmine_groups;
    IF options.rank_by = 'value' THEN
        UPDATE pg_temp.sqlmine_value_thresholds t
        SET threshold = greatest(threshold, value), scale = value, listing_ratio = CASE WHEN NOT c_has_single_items THEN 0.3 END
        FROM run_query(format($q$
            SELECT group_id, (array_agg(value ORDER BY value DESC))[least(count(*), %s)]
            FROM (SELECT group_id, sum(value) AS value
                  FROM (SELECT group_id, unnest(item_ids) AS item_id, unnest(item_values) AS value
                        FROM pg_temp.sqlmine_valued_partitions) lines GROUP BY group_id, item_id) items
            WHERE value > 0 GROUP BY group_id$q$, options.top_k)) AS initial (group_id integer, value numeric)
        WHERE initial.group_id = t.group_id;
    END IF;
END $$;

-- Lowers the threshold of each group whose top_k results are not yet known. Returns whether there was such a group.
CREATE FUNCTION decrease_value_thresholds(options options, source source_description) RETURNS boolean
LANGUAGE plpgsql SET join_collapse_limit = 1 SET enable_mergejoin = off AS $$
DECLARE
    c_min_threshold constant float8 := coalesce(options.min_value, '-Infinity');
BEGIN
    EXECUTE format($q$
        UPDATE pg_temp.sqlmine_value_thresholds t SET kth_value = score
        FROM (SELECT *, row_number() OVER (PARTITION BY group_id ORDER BY score DESC) AS rank FROM (%s) results) ranked
        WHERE ranked.group_id = t.group_id AND rank = $1$q$, build_result_counts_sql(options, source))
    USING options.top_k;
    UPDATE pg_temp.sqlmine_value_thresholds
    SET feasible_threshold = threshold, listing_ratio = CASE WHEN kth_value >= threshold * 0.3 THEN NULL ELSE listing_ratio END,
        threshold = greatest(c_min_threshold, kth_value::float8, CASE WHEN threshold > scale / 1000 THEN threshold * 0.3 END,
                             CASE WHEN overflow_threshold > 0 THEN sqrt(overflow_threshold * threshold) END)
    WHERE threshold > c_min_threshold AND (kth_value::float8 >= threshold) IS NOT TRUE;
    RETURN FOUND;
END $$;

-- Returns false if some group has no threshold left between too few results and too many.
CREATE FUNCTION increase_value_thresholds(group_ids integer[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_value_thresholds
    SET overflow_threshold = threshold, threshold = coalesce(sqrt(threshold * feasible_threshold), threshold * 3)
    WHERE group_id = ANY (group_ids) AND threshold > 0 AND (threshold * 1.0001 > feasible_threshold) IS NOT TRUE;
    RETURN FOUND;
END $$;

-- Has the result and the return value of find_requested_itemsets.
CREATE FUNCTION search_by_value(run run, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    c_is_ranked constant boolean := c_options.rank_by IS NOT DISTINCT FROM 'value';
    v_group_ids integer[];
BEGIN
    PERFORM encode_items(c_options), encode_valued_partitions(run), start_value_search(c_options, run.plan);
    PERFORM log_algorithm('partition', 'a value threshold is divided among the partitions'),
            log_stage('encode', 'searching for the itemsets of the highest value');
    FOR _ IN 1 .. 80 LOOP
        v_group_ids := find_value_candidates(c_options, run.plan, CASE WHEN c_is_ranked
            THEN least(max_pattern_count, 100000 + 20::bigint * c_options.top_k) ELSE max_pattern_count END);
        PERFORM log_stage('search', 'searched each partition');
        IF v_group_ids IS NULL
           AND NOT count_value_candidates(run.plan, c_options.routine <> 'mine_itemsets', max_pattern_count) THEN
            v_group_ids := ARRAY(SELECT DISTINCT group_id FROM pg_temp.sqlmine_value_candidates);
        END IF;
        IF v_group_ids IS NOT NULL THEN
            EXIT WHEN NOT c_is_ranked OR NOT increase_value_thresholds(v_group_ids);
            CONTINUE;
        END IF;
        PERFORM decode_and_filter_itemsets(run), set_itemset_values();
        CONTINUE WHEN CASE WHEN c_is_ranked THEN decrease_value_thresholds(c_options, run.source) END;

        PERFORM deselect_itemsets_below_value(c_options.min_value);
        IF c_options.top_k IS NOT NULL AND coalesce(c_options.rank_by, 'count') = 'count' THEN
            PERFORM set_top_k_thresholds(c_options, run.source, c_options.top_k), delete_infrequent_itemsets();
        END IF;
        PERFORM log_itemset_levels(), log_plan(jsonb_build_object('min_value', min(greatest(c_options.min_value, kth_value))))
        FROM pg_temp.sqlmine_value_thresholds;
        RETURN true;
    END LOOP;
    RETURN false;
END $$;

-- After the search, fills the value and customer_count that no threshold needed.
CREATE FUNCTION add_itemset_measures(run run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (run.options).value IS NOT NULL AND NOT searches_by_value(run.options) THEN
        PERFORM load_frequent_itemsets(
            'SELECT group_id, item_ids, count FROM pg_temp.sqlmine_itemsets WHERE cardinality(item_ids) > 1');
        PERFORM encode_valued_partitions(run), sum_itemset_values(run.plan), set_itemset_values();
    END IF;
    PERFORM count_itemset_customers(run) WHERE (run.options).customer IS NOT NULL AND (run.options).min_customer_count IS NULL;
END $$;
