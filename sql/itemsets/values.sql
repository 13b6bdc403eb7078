-- Computes the values of itemsets, and searches for the itemsets that reach a value (high-utility itemsets).

-- Encodes each partition's lines with the current dictionary.
CREATE FUNCTION encode_valued_partitions(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant text := 'task_id integer, partition_id integer, group_id integer, basket_count bigint, '
                               'item_ids integer[], tids integer[], item_values numeric[]';
BEGIN
    PERFORM create_task_table(run.plan, 'valued_partitions', c_columns);
    PERFORM fill_task_table(run.plan, 'valued_partitions', c_columns, render_sql($q$
        SELECT p.task_id, p.partition_id, g.group_id, p.basket_count, lines.*
        FROM pg_temp.sqlmine_tid_lists p JOIN {{dictionaries}} ON {{join_condition}},
             LATERAL sqlmine_internal.encode_lines(p.line_items, p.line_tids, p.line_values, g.items, {{ancestor_arrays}}) lines
        WHERE {{task_filter}} AND p.basket_count > 0$q$, jsonb_build_object(
        'dictionaries', broadcast_dictionaries(run.source, run.plan, 'item_count > 0'),
        'join_condition', build_group_join_condition(run.source), 'task_filter', build_task_filter(run.plan, 'p.task_id'),
        'ancestor_arrays', CASE WHEN (run.options).taxonomy IS NULL THEN 'NULL, NULL'
                                ELSE build_ancestor_arrays_sql(run.options, run.source) END)));
    PERFORM raise_error('invalid source', format('value (%s) is NaN or infinite in some row', (run.options).value),
                        'Filter out those rows, or set their value to NULL.')
    FROM run_query('SELECT true FROM pg_temp.sqlmine_valued_partitions '
                   'WHERE 1e100 < ANY (item_values) OR -1e100 > ANY (item_values) LIMIT 1') AS invalid (is_invalid boolean);
END $$;

-- Fills pg_temp.sqlmine_itemset_values with the exact count and value of each of pg_temp.sqlmine_frequent_itemsets, and of some
-- of their subsets.
CREATE FUNCTION sum_itemset_values(plan execution_plan) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant text := 'group_id integer, item_ids integer[], count bigint, value numeric';
BEGIN
    PERFORM create_work_table(plan, 'candidate_tries', 'group_id integer, trie jsonb');
    EXECUTE $q$
        INSERT INTO pg_temp.sqlmine_candidate_tries
        SELECT group_id, jsonb_object_agg(prefix::text, item_ids::text)
        FROM (SELECT group_id, prefix, array_agg(item_id) AS item_ids
              FROM (SELECT DISTINCT group_id, item_ids[: index - 1] AS prefix, unnest(item_ids[index :]) AS item_id
                    FROM pg_temp.sqlmine_frequent_itemsets, generate_subscripts(item_ids, 1) index) extensions
              GROUP BY group_id, prefix) prefixes
        GROUP BY group_id$q$;
    PERFORM create_temporary_table('itemset_values', format(
        'AS SELECT group_id, item_ids, sum(count)::bigint AS count, sum(value) AS value '
        'FROM run_query(%L) AS partition_sums (%s) GROUP BY group_id, item_ids',
        build_task_query(plan, format($q$
            WITH tries AS MATERIALIZED (TABLE pg_temp.sqlmine_candidate_tries)
            SELECT group_id, prefix || unnest(sums.item_ids), unnest(sums.counts), unnest(sums.item_values)
            FROM pg_temp.sqlmine_valued_partitions p JOIN tries USING (group_id),
                 LATERAL sqlmine_internal.search_itemset_values(p.item_ids, p.tids, p.item_values, '(1,,,,,)', NULL, NULL,
                                                                trie) sums
            WHERE %s$q$, build_task_filter(plan, 'p.task_id')), c_columns), c_columns));
    PERFORM log_stage('values', 'summed the values of the itemsets');
END $$;

-- Copies the sums of sum_itemset_values to the decoded itemsets.
CREATE FUNCTION set_itemset_values() RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
BEGIN
    UPDATE pg_temp.sqlmine_itemsets i SET value = v.value FROM pg_temp.sqlmine_itemset_values v
    WHERE (v.group_id, v.item_ids) = (i.group_id, i.item_ids);
END $$;

-- A query for the kernel's (group_id, prefix, item_ids). partitions_sql has the columns of pg_temp.sqlmine_valued_partitions.
-- An itemset that reaches a threshold reaches its share of it in some partition. The margin covers the rounding of float8.
CREATE FUNCTION build_value_search_sql(options options, partitions_sql text, min_count_sql text, max_pattern_count bigint)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        WITH groups AS MATERIALIZED (
            SELECT group_id, basket_count, min_count, prefix_item_ids, ancestor_pairs, threshold, listing_ratio
            FROM pg_temp.sqlmine_groups JOIN pg_temp.sqlmine_value_thresholds USING (group_id) WHERE class_count > 0)
        SELECT group_id, found.prefix, found.item_ids
        FROM ({{partitions}}) p JOIN groups g USING (group_id),
             LATERAL sqlmine_internal.search_itemset_values(
                 p.item_ids, p.tids, p.item_values::float8[], {{search_parameters}},
                 sqlmine_internal.subtract_rounding_margin(threshold * p.basket_count / g.basket_count, p.item_values),
                 threshold * listing_ratio * p.basket_count / g.basket_count, NULL) found$q$, jsonb_build_object(
        'partitions', partitions_sql,
        'search_parameters', build_search_parameters_sql(options, min_count_sql, max_pattern_count, 'g')))
$$;

CREATE FUNCTION subtract_rounding_margin(threshold float8, item_values numeric[]) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN threshold - 1e-10 * (abs(threshold) + (SELECT sum(abs(value)) FROM (SELECT unnest(item_values)) lines (value))::float8);

-- Fills pg_temp.sqlmine_value_candidates with a superset of the itemsets that reach pg_temp.sqlmine_value_thresholds.
-- Returns the groups in which they exceed max_pattern_count.
CREATE FUNCTION find_value_candidates(options options, plan execution_plan, max_pattern_count bigint) RETURNS integer[]
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant text := 'group_id integer, prefix integer[], item_ids integer[]';
    c_is_partitioned constant boolean := plan.partition_count > 1;
    -- One valuable basket may exceed its partition's share of the threshold, so up to this size the partitions are merged.
    c_can_merge constant boolean := c_is_partitioned AND plan.row_count <= 10000000;
    v_query text := build_task_query(plan, build_value_search_sql(
        options, 'SELECT * FROM pg_temp.sqlmine_valued_partitions WHERE ' || build_task_filter(plan, 'task_id'),
        CASE WHEN c_is_partitioned THEN '1' ELSE 'g.min_count' END,
        CASE WHEN c_can_merge THEN least(max_pattern_count, 100000) ELSE max_pattern_count END), c_columns);
    v_group_ids integer[];
BEGIN
    FOR _ IN 0 .. c_can_merge::integer LOOP
        PERFORM create_temporary_table('value_candidates', format(
            'AS SELECT DISTINCT group_id, CASE WHEN prefix IS NOT NULL THEN prefix || item_id END AS item_ids '
            'FROM (SELECT group_id, prefix, unnest(coalesce(item_ids, ''{0}'')) AS item_id '
            'FROM run_query(%L) AS found (%s)) extensions', v_query, c_columns));
        EXECUTE 'SELECT array_agg(group_id) FROM pg_temp.sqlmine_value_candidates WHERE item_ids IS NULL' INTO v_group_ids;
        EXIT WHEN v_group_ids IS NULL;
        v_query := build_value_search_sql(options, $q$
            SELECT group_id, min(group_basket_count) AS basket_count, array_agg(item_id) AS item_ids, array_agg(tid) AS tids,
                   array_agg(value) AS item_values
            FROM (SELECT group_id, g.basket_count AS group_basket_count, unnest(item_ids) AS item_id,
                         (partition_id::bigint << 32) + unnest(tids) AS tid, unnest(item_values) AS value
                  FROM sqlmine_internal.run_query('SELECT group_id, partition_id, item_ids, tids, item_values '
                                                  'FROM pg_temp.sqlmine_valued_partitions')
                      AS p (group_id integer, partition_id integer, item_ids integer[], tids integer[], item_values numeric[])
                  JOIN pg_temp.sqlmine_groups g USING (group_id) ORDER BY group_id, tid, item_id DESC) lines
            GROUP BY group_id$q$, 'g.min_count', max_pattern_count);
    END LOOP;
    RETURN v_group_ids;
END $$;

-- Loads the frequent items and the candidates as the frequent itemsets, with exact counts. A rule needs every subset of its
-- itemset. Returns false if the itemsets exceed max_pattern_count.
CREATE FUNCTION count_value_candidates(plan execution_plan, includes_subsets boolean, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
BEGIN
    IF includes_subsets AND EXISTS (SELECT FROM pg_temp.sqlmine_value_candidates
                                    WHERE 2 ^ least(cardinality(item_ids), 60) > max_pattern_count) THEN
        RETURN false;
    END IF;
    PERFORM load_frequent_itemsets(format($q$
        WITH RECURSIVE subsets AS (
            TABLE pg_temp.sqlmine_value_candidates
            UNION SELECT group_id, array_remove(item_ids, item_id) FROM subsets, unnest(item_ids) item_id
                  WHERE cardinality(item_ids) > 2 AND %L
        )
        TABLE subsets LIMIT %s$q$, includes_subsets, max_pattern_count + 1));
    IF (SELECT count(*) FROM pg_temp.sqlmine_frequent_itemsets WHERE cardinality(item_ids) > 1) > max_pattern_count THEN
        RETURN false;
    END IF;
    PERFORM sum_itemset_values(plan);
    PERFORM load_frequent_itemsets($q$
        SELECT group_id, item_ids, count FROM pg_temp.sqlmine_itemset_values JOIN pg_temp.sqlmine_groups USING (group_id)
        WHERE cardinality(item_ids) > 1 AND count >= min_count$q$);
    RETURN true;
END $$;

CREATE FUNCTION deselect_itemsets_below_value(min_value numeric) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_itemsets i SET is_selected = false FROM pg_temp.sqlmine_value_thresholds t
    WHERE t.group_id = i.group_id AND i.is_selected AND i.value < greatest(min_value, t.kth_value);
END $$;
