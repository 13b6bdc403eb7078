-- Adds candidate counts to the stored border. A border row is a candidate group with a count for each extension; a NULL or absent
-- count is 0. A candidate group of pairs has NULL extensions, which represent every greater item id. frequent_item_ids and
-- frequent_counts duplicate a row's frequent extensions, for fast look-up.

-- Loads all pairs of the item ids 1 to paired_item_count, and the query's rows of (prefix, extensions), as the candidates.
-- Returns the number of candidate groups.
CREATE FUNCTION load_border_candidates(options options, plan execution_plan, paired_item_count integer, query text) RETURNS bigint
LANGUAGE sql AS $$
    SELECT load_candidates(plan, format(
        'SELECT 0, * FROM (SELECT ARRAY[generate_series(1, %s - 1)], NULL::integer[] UNION ALL %s) candidate_groups',
        CASE options.max_size WHEN 1 THEN 0 ELSE paired_item_count END, query))
$$;

-- Counts the candidates into the border. partitions_sql is a FROM item of stored partitions, each with a sign. They are merged
-- into batches that contain only item_ids. A dense batch merges both signs, and its deleted_mask marks the baskets of sign -1.
CREATE FUNCTION count_stored_partitions(source source_description, plan execution_plan, partitions_sql text, item_ids integer[],
                                        is_dense boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_items_sql text := (
        SELECT array_agg(item ORDER BY item_id)::text
        FROM (SELECT unnest(items), generate_subscripts(items, 1) FROM pg_temp.sqlmine_groups) encoded_items (item, item_id)
        WHERE item_id IN (SELECT unnest(item_ids)));
    v_batch_sign_sql text := CASE WHEN is_dense THEN '1::integer' ELSE 'sign' END;
    v_batch_count integer;
    v_slice_count integer;
BEGIN
    v_items_sql := quote_nullable(v_items_sql) || '::' || format_work_type(source.item, is_array => true);
    -- Counting a candidate costs about the same for few baskets as for many. So if a small change has fewer batches than tasks,
    -- the candidates are sliced across the idle tasks.
    EXECUTE format($q$
        SELECT batch_count, greatest(1, floor($1 / batch_count / sign_count))
        FROM (SELECT ceil(sum(row_count) / 1e6), count(DISTINCT %s) FROM %s) totals (batch_count, sign_count)$q$,
        v_batch_sign_sql, partitions_sql)
    INTO v_batch_count, v_slice_count USING cardinality(plan.task_ids);
    PERFORM slice_candidates(v_slice_count);
    PERFORM add_to_border(plan, render_sql($q$(
        SELECT task_id, slice_index AS partition_id, 0 AS group_id, batch_sign AS sign,
               sqlmine_internal.merge_partitions(array_agg({{encoded_partition}})) AS data,
               CASE WHEN bool_or(sign <> batch_sign) THEN ('x' || string_agg(
                   repeat(CASE sign WHEN 1 THEN '0' ELSE 'f' END, (basket_count::integer + 7) / 8 * 2), ''))::varbit
               END AS deleted_mask
        FROM (SELECT ((batch_id + (batch_sign < 0)::integer * {{batch_count}}) * {{slice_count}} + slice_index) % {{task_count}}
                         AS task_id, *
              FROM (SELECT partition_hash % {{batch_count}} AS batch_id, {{batch_sign}} AS batch_sign, *
                    FROM {{partitions}} WHERE basket_count > 0) batched,
                   generate_series(0, {{slice_count}} - 1) slice_index
              ORDER BY task_id, batch_id, batch_sign, slice_index) sorted
        GROUP BY task_id, batch_id, batch_sign, slice_index)$q$,
        jsonb_build_object(
            'encoded_partition', format(
                CASE WHEN is_dense THEN 'sqlmine_internal.restore_bitmaps(items, tid_lists, bitmaps, basket_count, %s, %L)'
                     ELSE 'sqlmine_internal.encode_partition(items, sqlmine_internal.parse_tid_lists(tid_lists), '
                          'basket_count, %s, false)' END,
                v_items_sql, item_ids),
            'task_count', cardinality(plan.task_ids), 'batch_count', coalesce(v_batch_count, 1), 'slice_count', v_slice_count,
            'batch_sign', v_batch_sign_sql, 'partitions', partitions_sql)));
END $$;

-- Adds the candidates' counts in partitions_sql to the stored counts. A candidate group's members are all stored, or all new.
CREATE FUNCTION add_to_border(plan execution_plan, partitions_sql text) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off SET enable_sort = off AS $$
DECLARE
    v_min_count bigint := (SELECT min_count FROM pg_temp.sqlmine_groups);
    v_counts_query text := build_counting_task_query(plan,
        build_candidate_counts_sql(plan, 'p.sign, counted.*', partitions_sql, false, 'p.deleted_mask'),
        'sign integer, id integer, item_ids integer[], counts integer[]');
BEGIN
    WITH stored AS (
        DELETE FROM pg_temp.sqlmine_state_border b USING pg_temp.sqlmine_candidates c WHERE c.prefix = b.prefix
        RETURNING c.id, b.extensions, b.counts
    ), deltas AS (
        SELECT id, array_agg(ROW(sign, item_ids, counts)::count_delta) AS count_deltas
        FROM run_query(v_counts_query) AS counted (sign integer, id integer, item_ids integer[], counts integer[]) GROUP BY id
    )
    INSERT INTO pg_temp.sqlmine_state_border
    SELECT prefix, extensions, (new_counts).*
    FROM (SELECT prefix, extensions, apply_count_deltas(counts, prefix[1], extensions, count_deltas, v_min_count) AS new_counts
          FROM (SELECT c.prefix, coalesce(stored.counts, '{0}') AS counts, coalesce(deltas.count_deltas, '{}') AS count_deltas,
                       CASE WHEN cardinality(c.prefix) > 1 THEN stored.extensions || nullif(c.extensions, stored.extensions) END
                FROM pg_temp.sqlmine_candidates c LEFT JOIN stored USING (id) LEFT JOIN deltas USING (id)
               ) candidate_groups (prefix, counts, count_deltas, extensions) OFFSET 0) updated;
END $$;

-- counts[i] is the count of extensions[i], or of the item id prefix_item_id + i if extensions is NULL.
CREATE FUNCTION apply_count_deltas(INOUT counts integer[], prefix_item_id integer, extensions integer[],
                                   count_deltas count_delta[], min_count bigint,
                                   OUT frequent_item_ids integer[], OUT frequent_counts integer[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_sign integer;
    v_item_ids integer[];
    v_counts integer[];
BEGIN
    FOREACH v_sign, v_item_ids, v_counts IN ARRAY count_deltas LOOP
        IF extensions IS NOT NULL THEN
            FOR v_index IN 1 .. cardinality(v_item_ids) LOOP
                v_item_ids[v_index] := prefix_item_id + array_position(extensions, v_item_ids[v_index]);
            END LOOP;
        END IF;
        FOR v_index IN 1 .. cardinality(v_item_ids) LOOP
            counts[v_item_ids[v_index] - prefix_item_id] :=
                coalesce(counts[v_item_ids[v_index] - prefix_item_id], 0) + v_sign * v_counts[v_index];
        END LOOP;
    END LOOP;
    FOR v_index IN 1 .. CASE WHEN min_count <= ANY (counts) THEN cardinality(counts) ELSE 0 END LOOP
        IF counts[v_index] >= min_count THEN
            frequent_item_ids := frequent_item_ids || coalesce(extensions[v_index], prefix_item_id + v_index);
            frequent_counts := frequent_counts || counts[v_index];
        END IF;
    END LOOP;
END $$;
