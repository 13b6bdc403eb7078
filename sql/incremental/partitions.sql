-- The refresh state's table of partitions, which has each period's tid lists in the stored form.

-- A dense partition with a bitmap for each of requested_items, and NULL for the other items. item_ids has their ids, ascending.
CREATE FUNCTION restore_bitmaps(items anyarray, tid_lists text[], bitmaps varbit[], basket_count bigint,
                                requested_items anyarray, item_ids integer[]) RETURNS partition
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_nestloop = off SET jit = off AS $$
DECLARE
    c_empty_bitmap constant varbit := make_empty_bitmap(basket_count::integer);
    v_bitmaps varbit[] := array_fill(NULL::varbit, ARRAY[item_ids[cardinality(item_ids)]]);
    v_item_id integer;
    v_index integer;
BEGIN
    FOR v_item_id, v_index IN
        SELECT item_id, item_index FROM (SELECT unnest(requested_items), unnest(item_ids)) requested (item, item_id)
        LEFT JOIN (SELECT unnest(items), generate_series(1, cardinality(items))) stored (item, item_index)
            ON ARRAY[stored.item] = ARRAY[requested.item]
    LOOP
        v_bitmaps[v_item_id] := CASE WHEN v_index IS NULL THEN c_empty_bitmap
            ELSE coalesce(bitmaps[v_index], make_bitmap(tid_lists[v_index]::integer[], basket_count::integer)) END;
    END LOOP;
    RETURN ROW(v_bitmaps, NULL, NULL, NULL)::partition;
END $$;

-- Replaces the outdated partitions with the new tid-lists. pg_temp.sqlmine_changes lists both, with sign -1 and 1 respectively.
CREATE FUNCTION replace_partitions(source source_description, plan execution_plan, unchanged_periods bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_columns text := get_period_partition_columns(source);
BEGIN
    PERFORM create_shared_table('outdated_partitions', v_columns);
    WITH outdated AS (DELETE FROM pg_temp.sqlmine_state_partitions WHERE period <> ALL (unchanged_periods) RETURNING *)
    INSERT INTO pg_temp.sqlmine_outdated_partitions TABLE outdated;
    EXECUTE format('INSERT INTO pg_temp.sqlmine_state_partitions SELECT * FROM run_query($1) AS partitions (%s)', v_columns)
    USING build_task_query(
        plan, build_serialized_partitions_sql(plan, 'g1, hashint8(g1 # coalesce(partition_id, 0)) & 2147483647'), v_columns);
    PERFORM create_work_view('changes', format(
        'SELECT -1 AS sign, * FROM pg_temp.sqlmine_outdated_partitions UNION ALL '
        'SELECT 1, * FROM pg_temp.sqlmine_state_partitions WHERE period <> ALL (%L)', unchanged_periods));
    PERFORM log_stage('keep', 'stored the partitions of the changed periods');
END $$;

-- Makes the stored partitions the run's tid-lists. They are on this node, so the new plan is local.
CREATE FUNCTION use_stored_partitions(run run) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    c_row_count constant bigint := (SELECT coalesce(sum(row_count), 0) FROM pg_temp.sqlmine_state_partitions);
BEGIN
    run.plan := create_execution_plan(compute_weighted_row_count(run.source, c_row_count), (run.options).partitions,
                                      is_local => true);
    run.plan.has_stored_partitions := true;
    run.plan.row_count := c_row_count;
    run.plan.partition_count := coalesce((run.options).partitions, choose_partition_count(run.plan, (run.plan).row_count));
    PERFORM attach_stored_partitions(format(
        '(SELECT *, partition_id %% %s AS task_id '
        'FROM (SELECT *, partition_hash %% %s AS partition_id FROM pg_temp.sqlmine_state_partitions) numbered)',
        cardinality((run.plan).task_ids), (run.plan).partition_count));
    RETURN run;
END $$;
