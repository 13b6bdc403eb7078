-- count_transitions and compute_funnel read the events directly, without building tid lists.

-- A task query for the events that have a sequence, a time and an item: task_id, local_index (the partition), the key columns,
-- ticks and item. condition filters them further.
CREATE FUNCTION build_events_sql(source source_description, plan execution_plan, source_rows_sql text, condition text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT task_id, {{local_index}} AS local_index, {{key_columns}}, {{ticks}} AS ticks, item
        FROM (SELECT *, COALESCE({{key_hash}}, 0) AS hash FROM ({{source_rows}}) source_rows) hashed
        WHERE {{condition}} AND NOT {{has_null_key}} AND event_time IS NOT NULL AND item IS NOT NULL$q$, jsonb_build_object(
        'local_index', build_local_partition_index_sql(plan), 'key_hash', build_basket_hash_sql(source),
        'key_columns', render_columns(list_key_columns(source), '{{name}}', ', '), 'ticks', build_ticks_sql(source.event_time),
        'source_rows', source_rows_sql, 'condition', condition, 'has_null_key', build_null_basket_condition(source)))
$$;

-- Fills pg_temp.sqlmine_event_counts with the events of each group and item, and pg_temp.sqlmine_items with each item and its
-- label. Logs the input.
CREATE FUNCTION count_events(run run, source_rows_sql text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_source constant source_description := run.source;
    c_columns constant text := format('%s item %s, label text, has_null_key boolean, has_null_time boolean, count bigint',
                                      list_group_definitions(c_source), format_work_type(c_source.item));
    v_statistics jsonb;
BEGIN
    -- As one query for all tasks, this gets a parallel scan.
    PERFORM create_temporary_table('event_counts', format('AS SELECT * FROM run_query(%L) AS counts (%s)',
        render_sql($q$
            SELECT {{group_names}} item, label, has_null_key, has_null_time, count(*)
            FROM (SELECT {{group_names}} item, {{label}} AS label, {{has_null_key}} AS has_null_key,
                         event_time IS NULL AS has_null_time FROM ({{source_rows}}) source_rows) events
            GROUP BY {{group_names}} item, label, has_null_key, has_null_time$q$, jsonb_build_object(
            'group_names', list_group_names(c_source), 'has_null_key', build_null_basket_condition(c_source),
            'label', CASE WHEN (c_source.label).name IS NULL THEN 'NULL::text' ELSE 'label' END,
            'source_rows', source_rows_sql)), c_columns));
    PERFORM load_items(c_source, $q$
        SELECT DISTINCT ON (item) 0, item, sum(sum(count)) OVER (PARTITION BY item), label
        FROM pg_temp.sqlmine_event_counts WHERE item IS NOT NULL AND NOT has_null_key AND NOT has_null_time
        GROUP BY item, label ORDER BY item, label IS NULL, sum(count) DESC, label COLLATE "C"$q$);
    SELECT jsonb_build_object(
        'rows', coalesce(sum(count), 0), 'items', (SELECT count(*) FROM pg_temp.sqlmine_items),
        'rows_without_sequence', coalesce(sum(count) FILTER (WHERE has_null_key), 0),
        'rows_without_time', coalesce(sum(count) FILTER (WHERE has_null_time AND NOT has_null_key), 0))
    INTO v_statistics FROM pg_temp.sqlmine_event_counts;
    PERFORM log_input_statistics(c_source, run.plan, v_statistics);
    PERFORM log_stage('read', format('read %s rows of %s items', format_count((v_statistics -> 'rows')::numeric),
                                     format_count((v_statistics -> 'items')::numeric)));
END $$;
