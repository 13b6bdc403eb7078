-- Count Distribution: every partition counts the candidate table, and a GROUP BY sums the counts.

CREATE FUNCTION create_candidates(plan execution_plan) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- A row is a candidate group. Ids ascend with the prefix. If partition_id is NULL, every partition of group_id counts it.
    PERFORM create_work_table(plan, 'candidates',
                              'id integer, group_id integer, partition_id integer, prefix integer[], extensions integer[]');
END $$;

-- Disables parallelism if counting the candidates takes less time than starting a process.
CREATE FUNCTION build_counting_task_query(plan execution_plan, query text, columns text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    plan.is_parallel := plan.is_parallel AND (
        SELECT should_parallelize(sum(coalesce(cardinality(extensions), 100) + 3) * (2 + plan.row_count / 20000))
        FROM pg_temp.sqlmine_candidates);
    RETURN build_task_query(plan, query, columns);
END $$;

-- A task query. In select_list, "p" is a partition and "counted" is its candidate counts. Counts of 0 are omitted.
CREATE FUNCTION build_candidate_counts_sql(plan execution_plan, select_list text, partitions_sql text, only_frequent boolean,
                                           deleted_mask_sql text DEFAULT 'NULL') RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT render_sql($q$
        WITH batches AS MATERIALIZED (
            SELECT c.group_id, c.partition_id,
                   ROW(array_agg(ROW(c.id, c.prefix, c.extensions)::sqlmine_internal.candidate_group ORDER BY c.id),
                       CASE WHEN {{only_frequent:literal}} AND g.partition_count = 1 THEN g.min_count ELSE 1 END
                   )::sqlmine_internal.candidates AS candidates
            FROM pg_temp.sqlmine_candidates c JOIN pg_temp.sqlmine_groups g USING (group_id)
            GROUP BY c.group_id, c.partition_id, c.id / 200000, g.partition_count, g.min_count)
        SELECT {{select_list}}
        FROM {{partitions}} p
        JOIN batches b ON b.group_id = p.group_id AND coalesce(b.partition_id, p.partition_id) = p.partition_id,
        LATERAL sqlmine_internal.count_candidates(p.data, b.candidates, {{deleted_mask}}) counted
        WHERE {{task_filter}}$q$,
        jsonb_build_object('only_frequent', only_frequent, 'select_list', select_list, 'partitions', partitions_sql,
                           'deleted_mask', deleted_mask_sql, 'task_filter', build_task_filter(plan, 'p.task_id')))
$$;

-- Omits the candidates that no basket contains, and with only_frequent all that are below their group's min_count.
CREATE FUNCTION sum_candidate_counts(plan execution_plan, only_frequent boolean)
RETURNS TABLE (candidate_group_id integer, group_id integer, item_ids integer[], count bigint)
LANGUAGE plpgsql AS $$
DECLARE
    v_min_count bigint := CASE WHEN only_frequent THEN (SELECT min(min_count) FROM pg_temp.sqlmine_groups) ELSE 1 END;
    v_counts_query text := build_counting_task_query(plan,
        build_candidate_counts_sql(
            plan, 'candidate_group_id, unnest(counted.item_ids) AS item_id, unnest(counted.counts) AS count',
            'pg_temp.sqlmine_partitions', only_frequent),
        'candidate_group_id integer, item_id integer, count integer');
BEGIN
    RETURN QUERY
    SELECT c.id, c.group_id, c.prefix || ARRAY[total.item_id], total.count
    FROM run_query(format('SELECT candidate_group_id, item_id, sum(count) FROM (%s) counts '
                          'GROUP BY candidate_group_id, item_id HAVING sum(count) >= %s', v_counts_query, v_min_count))
         AS total (candidate_group_id integer, item_id integer, count bigint)
    JOIN pg_temp.sqlmine_candidates c ON c.id = total.candidate_group_id
    JOIN pg_temp.sqlmine_groups g ON g.group_id = c.group_id
    WHERE total.count >= g.min_count OR NOT only_frequent;
END $$;

-- The search skips the itemsets that contain no required item, but rules need their counts as antecedents and consequents.
CREATE FUNCTION count_unrequired_subsets(plan execution_plan) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_candidates(plan);
    INSERT INTO pg_temp.sqlmine_candidates (id, group_id, prefix, extensions)
    SELECT row_number() OVER (ORDER BY group_id, trim_array(subset, 1)), group_id, trim_array(subset, 1),
           array_agg(DISTINCT subset[cardinality(subset)])
    FROM (SELECT group_id, slice_after(f.item_ids, g.class_count) AS subset
          FROM pg_temp.sqlmine_frequent_itemsets f JOIN pg_temp.sqlmine_groups g USING (group_id)) subsets
    WHERE cardinality(subset) > 1
    GROUP BY group_id, trim_array(subset, 1);
    IF FOUND THEN
        INSERT INTO pg_temp.sqlmine_frequent_itemsets
        SELECT group_id, item_ids, count FROM sum_candidate_counts(plan, only_frequent => false);
    END IF;
END $$;

-- Replaces the candidates with the query's rows of (group_id, prefix, extensions). Returns the row count.
CREATE FUNCTION load_candidates(plan execution_plan, query text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    v_row_count bigint;
BEGIN
    PERFORM create_candidates(plan);
    EXECUTE format($q$
        INSERT INTO pg_temp.sqlmine_candidates (id, group_id, prefix, extensions)
        SELECT row_number() OVER (ORDER BY group_id, prefix), * FROM (%s) candidates (group_id, prefix, extensions)$q$, query);
    GET DIAGNOSTICS v_row_count = ROW_COUNT;
    RETURN v_row_count;
END $$;

-- Assigns each candidate group to one of slice_count partitions, which must all contain the same baskets.
CREATE FUNCTION slice_candidates(slice_count integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_candidates SET partition_id = id % slice_count WHERE slice_count > 1;
END $$;
