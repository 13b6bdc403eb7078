-- A query for the first match of a pattern in each sequence: its group, its key, and the time at which each element starts.
-- encoded_pattern indexes items. The kernel gets row indexes as its ticks, and returns them element by element.
CREATE FUNCTION build_matches_sql(run run, items text[], encoded_pattern integer[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_source constant source_description := run.source;
    c_columns constant text := concat(
        list_group_definitions(c_source), render_columns(c_source.basket, 'b{{index}} {{type}}, '),
        'times ', (c_source.event_time).type_sql, '[]');
BEGIN
    PERFORM require_distinct_column_names(c_source.basket, 'sequence', '{times}');
    RETURN format('SELECT %s %s times FROM run_query(%L) AS g (%s)', build_group_columns_sql(c_source),
        (SELECT string_agg(format('b%s %s AS %I, ', ordinality, declared_collation, name), '')
         FROM unnest(c_source.basket) WITH ORDINALITY WHERE name NOT IN (SELECT name FROM unnest(c_source.group_by))),
        build_task_query(run.plan, render_sql($q$
            SELECT {{group_names}} matches.*
            FROM pg_temp.sqlmine_tid_lists p, {{events}},
                 LATERAL sqlmine_internal.search_sequences(events, '(1,,2000000000,,all,)', {{constraints:literal}}, '(1,0,,,)',
                                                           {{candidate_trie:literal}}) pattern_rows,
                 LATERAL (SELECT {{first_keys}} array_agg(time ORDER BY index)
                          FROM (SELECT {{keys}} sqlmine_internal.select_elements(p.event_time, row_indexes) AS time,
                                       generate_subscripts(row_indexes, 1) AS index
                                FROM (SELECT (details).ticks::integer[]) match_rows (row_indexes)) elements
                          GROUP BY index % pattern_rows.count) matches
            WHERE {{task_filter}} AND basket_count > 0 AND pattern_rows.pattern = {{pattern:literal}}$q$, jsonb_build_object(
            'group_names', list_group_names(c_source),
            'events', build_encoded_events_sql(
                run.options, c_source, build_item_array_sql(c_source, items) || ' ' || (c_source.item).fast_collation,
                '{"ticks": "ARRAY(SELECT generate_subscripts(p.sequence_ids, 1)::float8)"}'),
            'constraints', c_source.constraints::text,
            'pattern', encoded_pattern::text,
            'candidate_trie', (build_candidate_trie(ARRAY[encoded_pattern::text])
                               || jsonb_build_object('times' || encoded_pattern::text, 0))::text,
            'keys', render_columns(c_source.basket,
                                   'sqlmine_internal.select_elements(p.b{{index}}, row_indexes) AS b{{index}}, '),
            'first_keys', render_columns(c_source.basket, '(array_agg(b{{index}}))[1], '),
            'task_filter', build_task_filter(run.plan, 'task_id'))), c_columns),
        c_columns);
END $$;
