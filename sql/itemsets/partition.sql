-- Partition (Savasere, Omiecinski and Navathe, 1995): a frequent itemset is frequent in at least one
-- partition, at the threshold scaled to that partition's size. So two passes find all frequent itemsets.

CREATE FUNCTION compute_local_threshold(min_count bigint, partition_basket_count bigint, total_basket_count bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN div(min_count::numeric * partition_basket_count + total_basket_count - 1, total_basket_count);

-- Returns false if the itemsets exceed max_pattern_count.
CREATE FUNCTION mine_two_pass(run run, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
DECLARE
    -- A small partition's threshold is so low that a few long baskets can make exponentially many itemsets locally frequent.
    v_max_local_pattern_count bigint := CASE WHEN (run.plan).partition_count = 1 THEN max_pattern_count
        ELSE greatest(least(max_pattern_count * 4, 4000000) / (run.plan).partition_count, 150000) END;
    v_fallback_algorithm text := CASE
        WHEN (run.options).algorithm = 'auto' AND is_small_input((run.plan).row_count) AND can_store_bitmaps_in_one_process()
        THEN 'data_distribution' ELSE 'apriori' END;
    v_itemset_count bigint;
BEGIN
    IF NOT mine_partitions(run.options, run.plan, v_max_local_pattern_count) THEN
        IF (run.plan).partition_count = 1 THEN
            RETURN false;
        END IF;
        PERFORM log_plan('{"fell_back_from": "partition"}'),
                log_algorithm(v_fallback_algorithm,
                              format('fell back from partition: one partition held over %s locally frequent itemsets',
                                     format_count(v_max_local_pattern_count)));
        RAISE NOTICE 'a partition has more than % locally frequent itemsets; falling back to %',
            format_count(v_max_local_pattern_count), v_fallback_algorithm;
        IF choose_representations(run.options, v_fallback_algorithm) THEN
            PERFORM encode_partitions(run);
        END IF;
        RETURN CASE v_fallback_algorithm WHEN 'apriori' THEN mine_apriori(run.options, run.plan, max_pattern_count)
                                         ELSE mine_data_distribution(run.options, run.plan, max_pattern_count) END;
    END IF;

    PERFORM generate_uncounted_candidates(run.plan);
    INSERT INTO pg_temp.sqlmine_frequent_itemsets
    SELECT group_id, item_ids, sum(count)
    FROM (SELECT group_id, item_ids, count FROM pg_temp.sqlmine_local_itemsets
          UNION ALL
          SELECT group_id, item_ids, count FROM sum_candidate_counts(run.plan, only_frequent => false)) both_passes
    JOIN pg_temp.sqlmine_groups g USING (group_id)
    GROUP BY group_id, item_ids, g.min_count
    HAVING sum(count) >= g.min_count;
    GET DIAGNOSTICS v_itemset_count = ROW_COUNT;

    PERFORM log_level(size, candidate_count, coalesce(frequent_count, 0), NULL)
    FROM (SELECT cardinality(item_ids), count(*)
          FROM pg_temp.sqlmine_local_itemsets GROUP BY 1) candidates (size, candidate_count)
    LEFT JOIN (SELECT cardinality(item_ids), count(*)
               FROM pg_temp.sqlmine_frequent_itemsets GROUP BY 1) frequent (size, frequent_count) USING (size)
    ORDER BY size;
    RETURN v_itemset_count <= max_pattern_count;
END $$;

CREATE FUNCTION create_local_itemsets_table() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- partition_ids lists the partitions that counted the itemset. max_uncounted_support is the sum of their local thresholds,
    -- each minus 1: the maximum support that they could have without reporting an itemset.
    PERFORM create_temporary_table('local_itemsets',
        '(group_id integer, item_ids integer[], count bigint, partition_ids integer[], max_uncounted_support bigint, '
        'status "char")');
END $$;

-- Runs the first pass, and merges its results. Returns false if a partition exceeds max_local_pattern_count.
CREATE FUNCTION mine_partitions(options options, plan execution_plan, max_local_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_local_threshold_sql constant text :=
        'sqlmine_internal.compute_local_threshold(g.min_count, p.basket_count, g.basket_count)';
    v_local_itemsets_query text := build_task_query(plan, render_sql($q$
        WITH groups AS MATERIALIZED (
            SELECT group_id, basket_count, min_count, prefix_item_ids, ancestor_pairs FROM pg_temp.sqlmine_groups)
        SELECT p.group_id, mined.item_ids, mined.count, p.partition_id,
               {{local_threshold}}::integer - 1 AS max_uncounted_support, mined.status
        FROM pg_temp.sqlmine_partitions p JOIN groups g USING (group_id),
        LATERAL sqlmine_internal.mine_expanded_itemsets(p.data, {{search_parameters}}) mined
        WHERE {{task_filter}}$q$,
        jsonb_build_object(
            'local_threshold', c_local_threshold_sql, 'task_filter', build_task_filter(plan, 'p.task_id'),
            'search_parameters', build_search_parameters_sql(options, c_local_threshold_sql, max_local_pattern_count, 'g'))),
        'group_id integer, item_ids integer[], count integer, partition_id integer, max_uncounted_support integer, '
        'status "char"');
BEGIN
    PERFORM create_local_itemsets_table();
    INSERT INTO pg_temp.sqlmine_local_itemsets
    SELECT * FROM run_query(format($q$
        SELECT group_id, item_ids, sum(count), array_agg(partition_id), sum(max_uncounted_support), status
        FROM (%s) local_itemsets GROUP BY group_id, item_ids, status$q$, v_local_itemsets_query))
        AS merged (group_id integer, item_ids integer[], count bigint, partition_ids integer[], max_uncounted_support bigint,
                   status "char");
    RETURN NOT EXISTS (SELECT FROM pg_temp.sqlmine_local_itemsets WHERE status = 'overflow');
END $$;

-- The candidates of the second pass: each itemset that can still be frequent, for each partition that has not counted it.
CREATE FUNCTION generate_uncounted_candidates(plan execution_plan) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_candidates(plan);
    INSERT INTO pg_temp.sqlmine_candidates
    WITH partition_sizes AS MATERIALIZED (
        SELECT * FROM run_query('SELECT group_id, partition_id, basket_count FROM pg_temp.sqlmine_partitions')
            AS partition_sizes (group_id integer, partition_id integer, basket_count bigint)
    ), group_totals AS (
        SELECT g.group_id, g.min_count, array_agg(s.partition_id) AS partition_ids,
               sum(compute_local_threshold(g.min_count, s.basket_count, g.basket_count) - 1)::bigint AS max_uncounted_support
        FROM partition_sizes s JOIN pg_temp.sqlmine_groups g USING (group_id) GROUP BY g.group_id, g.min_count
    ), uncounted AS (
        SELECT l.group_id, l.item_ids, l.partition_ids, unnest(t.partition_ids) AS partition_id
        FROM pg_temp.sqlmine_local_itemsets l JOIN group_totals t USING (group_id)
        WHERE cardinality(l.partition_ids) < cardinality(t.partition_ids)
          AND l.count + t.max_uncounted_support - l.max_uncounted_support >= t.min_count
    )
    SELECT row_number() OVER (ORDER BY group_id, partition_id, prefix), group_id, partition_id, prefix, array_agg(last_item_id)
    FROM uncounted, LATERAL (SELECT trim_array(item_ids, 1), item_ids[cardinality(item_ids)]) candidate (prefix, last_item_id)
    WHERE partition_id <> ALL (partition_ids)
    GROUP BY group_id, partition_id, prefix;
END $$;
