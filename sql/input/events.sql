-- Converts each partition's rows, in order of sequence and time, to tid lists. A transaction and a sequence are each identified
-- by the index of their first row. sequence_ids has each row's sequence, event_ticks its approximate time, and under time
-- constraints event_times its exact time. basket_count is the number of sequences.

CREATE FUNCTION invert_events(run run, source_rows_sql text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_source constant source_description := run.source;
    -- pattern_sequences lists the key and the times of each match.
    c_stored_columns constant source_column[] := ARRAY(
        SELECT c FROM unnest(list_source_row_columns(c_source)) c
        WHERE (run.options).routine = 'pattern_sequences' AND c.name ~ '^(b\d+|event_time)$');
    c_extra_columns constant text[] :=
        ARRAY['sequence_ids integer[]', 'event_times numeric[]', 'event_ticks float8[]', 'null_time_row_count bigint']
        || ARRAY(SELECT format('%s %s[] %s', name, type_sql, fast_collation) FROM unnest(c_stored_columns));
BEGIN
    PERFORM store_tid_lists(c_source, run.plan, source_rows_sql, c_extra_columns, render_sql($q$
        SELECT task_id, {{group_names}} {{partition_id}} AS partition_id, row_count, skipped_rows, 0::bigint AS repeated_items,
               basket_count, 0::bigint AS empty_baskets, 0::bigint AS oversized_baskets, 0::bigint AS pair_count,
               NULL::jsonb AS size_counts, {{tid_lists_alias}}.items,
               sqlmine_internal.count_distinct_sequences({{tid_lists_alias}}.tid_lists, sequence_ids) AS counts,
               {{tid_lists_alias}}.tid_lists, NULL::text[] COLLATE "C" AS labels,
               sequence_ids, event_times, event_ticks, null_time_row_count {{stored_columns}}
        FROM (SELECT task_id, {{group_names}} local_index, count(*) AS row_count,
                     count(*) FILTER (WHERE has_null_key) AS skipped_rows,
                     count(*) FILTER (WHERE event_time IS NULL AND NOT has_null_key) AS null_time_row_count,
                     count(*) FILTER (WHERE row_index = sequence_id AND event_time IS NOT NULL AND NOT has_null_key)
                         AS basket_count,
                     array_agg(CASE WHEN event_time IS NOT NULL AND NOT has_null_key THEN item END ORDER BY row_index)
                         AS row_items,
                     array_agg(transaction_id ORDER BY row_index) AS transaction_ids,
                     array_agg(sequence_id ORDER BY row_index) AS sequence_ids,
                     array_agg({{ticks}}::float8 ORDER BY row_index) AS event_ticks,
                     {{event_times}} AS event_times {{stored_aggregates}}
              FROM (SELECT *, {{sequence_id}} AS sequence_id
                    FROM (SELECT *, {{has_null_key}} AS has_null_key, (rank() OVER by_time)::integer AS transaction_id,
                                 (row_number() OVER by_time)::integer AS row_index, {{starts_session}} AS starts_session,
                                 (rank() OVER ({{by_partition}} ORDER BY {{key_columns}}))::integer AS key_id
                          FROM (SELECT *, {{local_partition_index}} AS local_index
                                FROM (SELECT *, COALESCE({{key_hash}}, 0) AS hash
                                      FROM ({{source_rows}}) source_rows) hashed) partitioned
                          WINDOW by_time AS ({{by_partition}} ORDER BY {{key_columns}}, event_time)) ranked) numbered
              GROUP BY task_id, {{group_names}} local_index) partitions,
             LATERAL (SELECT array_agg(item), array_agg(ROW(tids)::sqlmine_internal.tid_list)
                      FROM (SELECT item, array_agg(transaction_id) AS tids
                            FROM (SELECT unnest(row_items) AS item, unnest(transaction_ids) AS transaction_id) occurrences
                            WHERE item IS NOT NULL GROUP BY item) by_item) item_lists (items, tid_lists)
             {{ancestor_extension}}$q$,
        jsonb_build_object(
            'group_names', list_group_names(c_source),
            'by_partition', format('PARTITION BY task_id, %s local_index', list_group_names(c_source)),
            'partition_id', build_partition_id_sql(run.plan),
            'tid_lists_alias', CASE WHEN (run.options).taxonomy IS NULL THEN 'item_lists' ELSE 'extended_lists' END,
            'stored_columns', render_columns(c_stored_columns, ', {{name}}'),
            'stored_aggregates', render_columns(c_stored_columns, ', array_agg({{name}} ORDER BY row_index) AS {{name}}'),
            'ticks', build_ticks_sql(c_source.event_time),
            'event_times', CASE WHEN c_source.constraints IS NULL THEN 'NULL::numeric[]'
                ELSE format('array_agg(%s ORDER BY row_index)', build_numeric_time_sql(c_source.event_time)) END,
            'starts_session', build_session_start_sql(c_source, build_ticks_sql(c_source.event_time)),
            'sequence_id', CASE WHEN c_source.session_gap IS NULL THEN 'key_id' ELSE format(
                'max(CASE WHEN starts_session THEN row_index ELSE key_id END) '
                'OVER (PARTITION BY task_id, %s local_index ORDER BY row_index ROWS UNBOUNDED PRECEDING)',
                list_group_names(c_source)) END,
            'has_null_key', build_null_basket_condition(c_source),
            'key_columns', render_columns(c_source.basket, 'b{{index}}', ', '),
            'local_partition_index', build_local_partition_index_sql(run.plan),
            'key_hash', build_basket_hash_sql(c_source),
            'source_rows', source_rows_sql,
            'ancestor_extension', build_ancestor_extension_sql(run.options, c_source))));
END $$;

-- Whether a row follows the previous one in the window by_time by more than session_gap.
CREATE FUNCTION build_session_start_sql(source source_description, ticks_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN source.session_gap IS NULL THEN 'false' ELSE render_sql(
        '({{ticks}} - lag({{ticks}}) OVER by_time > {{session_gap}})',
        jsonb_build_object('ticks', ticks_sql, 'session_gap', convert_to_ticks(source.event_time, source.session_gap))) END
$$;

-- The number of distinct sequences in each tid list. The transactions of a sequence must be adjacent in the list.
CREATE FUNCTION count_distinct_sequences(tid_lists tid_list[], sequence_ids integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
DECLARE
    v_sequence_counts integer[];
    v_sequence_count integer;
    v_transaction_id integer;
    v_previous_sequence_id integer;
BEGIN
    FOR v_index IN 1 .. cardinality(tid_lists) LOOP
        v_sequence_count := 0;
        v_previous_sequence_id := 0;
        FOREACH v_transaction_id IN ARRAY tid_lists[v_index].tids LOOP
            v_sequence_count := v_sequence_count + (sequence_ids[v_transaction_id] <> v_previous_sequence_id)::integer;
            v_previous_sequence_id := sequence_ids[v_transaction_id];
        END LOOP;
        v_sequence_counts[v_index] := v_sequence_count;
    END LOOP;
    RETURN v_sequence_counts;
END $$;
