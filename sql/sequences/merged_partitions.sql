-- Merges partitions up to the memory limit of one process, and assigns the merged partitions to tasks.

-- The count for each group. By default, the smallest that limits each merged partition to 8 million rows and 600 MB of bitmaps.
CREATE FUNCTION choose_merged_partition_count(run run) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_item_count integer := (SELECT max(item_count) FROM pg_temp.sqlmine_groups);
    v_transaction_count bigint;
    v_partition_count integer;
    v_row_count bigint;
    v_merged_partition_count integer;
BEGIN
    SELECT coalesce(sum(transaction_count), 0), count(*), sum(occurrence_count)
    INTO v_transaction_count, v_partition_count, v_row_count
    FROM run_query('SELECT group_id, transaction_ids[cardinality(transaction_ids)], cardinality(transaction_ids) '
                   'FROM pg_temp.sqlmine_event_partitions')
        AS partitions (group_id integer, transaction_count integer, occurrence_count integer)
    GROUP BY group_id ORDER BY 1 DESC LIMIT 1;
    v_merged_partition_count := ceil(greatest(
        v_transaction_count * v_item_count / CASE WHEN (run.source).constraints IS NULL THEN 4 ELSE 8 END / 600e6,
        v_row_count / 8e6, 1));
    IF v_merged_partition_count > v_partition_count THEN
        PERFORM raise_error('too many results',
                            format('%s items are frequent, which exceeds the memory limit of one process',
                                   format_count(v_item_count)),
                            'Raise min_support, or set partitions higher than ' || (run.plan).partition_count || '.');
    END IF;
    v_merged_partition_count := least(coalesce((run.options).partitions, v_merged_partition_count), v_partition_count);
    PERFORM log_algorithm(CASE v_merged_partition_count WHEN 1 THEN 'data_distribution' ELSE 'partition' END,
                          CASE v_merged_partition_count WHEN 1 THEN 'all sequences are within the memory limit of one process'
                               ELSE format('the sequences are searched in %s merged partitions', v_merged_partition_count) END);
    PERFORM log_plan(jsonb_build_object('min_count', min(min_count), 'pgvector', has_pgvector())) FROM pg_temp.sqlmine_groups;
    RETURN v_merged_partition_count;
END $$;

-- The number of slices per merged partition that gives every concurrent task a work unit.
CREATE FUNCTION count_slices(plan execution_plan, merged_partition_count integer) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT ceil(count_concurrent_tasks(plan)::numeric / merged_partition_count)
$$;

-- A work unit is one slice of the prefix classes of a merged partition: work_unit_id = merged_partition_id * slice_count
-- + slice_index, where merged_partition_id / merged_partition_count is the group_id.
-- Sends each work unit its partitions, and returns a task query with one row per work unit.
CREATE FUNCTION assign_merged_partitions(plan execution_plan, merged_partition_count integer) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_slice_count integer := count_slices(plan, merged_partition_count);
    v_partition_ids integer[] := ARRAY(
        SELECT DISTINCT partition_id
        FROM run_query('SELECT partition_id FROM pg_temp.sqlmine_event_partitions') AS partitions (partition_id integer)
        ORDER BY 1);
    v_event_columns text := 'item_ids, transaction_ids, sequence_ids, sequence_lengths, '
                            'min_gap_offsets, max_gap_offsets, max_span_offsets, window_offsets, ticks';
    v_fragments_sql text;
BEGIN
    v_fragments_sql := repartition_rows(plan, 'work_unit_id integer, basket_count bigint, ' || get_event_columns(), render_sql($q$
        SELECT ({{task_ids:literal}}::integer[])[1 + work_unit_id % {{task_count}}] AS task_id, *
        FROM (SELECT (group_id * {{merged_partition_count}}
                      + array_position({{partition_ids:literal}}::integer[], partition_id) % {{merged_partition_count}})
                         * {{slice_count}} + generate_series(0, {{slice_count}} - 1) AS work_unit_id,
                     basket_count, {{event_columns}}
              FROM pg_temp.sqlmine_event_partitions) copies$q$,
        jsonb_build_object(
            'task_ids', plan.task_ids::text,
            'task_count', cardinality(plan.task_ids),
            'partition_ids', v_partition_ids::text,
            'merged_partition_count', merged_partition_count,
            'slice_count', v_slice_count,
            'event_columns', v_event_columns)));
    RETURN render_sql($q$
        SELECT work_unit_id, sum(basket_count)::bigint AS basket_count,
               sqlmine_internal.merge_events(array_agg(ROW({{event_columns}})::sqlmine_internal.events)) AS events
        FROM (SELECT * FROM {{fragments}} fragments WHERE {{task_filter}} ORDER BY task_id, work_unit_id) sorted
        GROUP BY task_id, work_unit_id$q$,
        jsonb_build_object(
            'event_columns', v_event_columns,
            'fragments', v_fragments_sql,
            'task_filter', build_task_filter(plan, 'task_id')));
END $$;
