-- Pairs each item with each item of the next transaction. A NULL item is a sequence's start, and a NULL next_item its end.

CREATE FUNCTION concatenate_lists(lists float_list[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE cardinality(lists) WHEN 1 THEN lists[1].numbers ELSE ARRAY(SELECT unnest(l.numbers) FROM unnest(lists) l) END
$$;

-- Fills pg_temp.sqlmine_transition_counts. Equal pairs of transactions are counted first, and only then expanded into items.
-- arrival_count counts each occurrence of next_item once, and transaction_count each pair of transactions.
-- last_flag is an xid, which can only be hashed. Otherwise the planner would sort the pairs, at twice the total time.
CREATE FUNCTION store_transition_counts(run run, source_rows_sql text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_source constant source_description := run.source;
    c_columns constant text := render_sql(
        '{{groups}} item {{type}}, next_item {{type}}, count bigint, arrival_count bigint, transaction_count bigint, '
        'gaps float8[]',
        jsonb_build_object('groups', list_group_definitions(c_source), 'type', format_work_type(c_source.item)));
    c_session_gap constant numeric := convert_to_ticks(c_source.event_time, c_source.session_gap);
BEGIN
    PERFORM create_temporary_table('transition_counts', render_sql($q$AS
        SELECT {{group_names}} item, next_item, sum(count)::bigint AS count, sum(arrival_count) AS arrival_count,
               sum(transaction_count) AS transaction_count, compute_median(array_agg(ROW(gaps)::float_list)) AS median_gap
        FROM run_query({{task_query:literal}}) AS task_counts ({{columns}}) GROUP BY {{group_names}} item, next_item$q$,
        jsonb_build_object('group_names', list_group_names(c_source), 'columns', c_columns,
                           'task_query', build_task_query(run.plan, render_sql($q$
        SELECT {{group_names}} item, next_item, sum(count)::bigint, sum(count * (item_index = 1)::integer)::bigint,
               sum(count * (item_index = 1 AND next_index = 1)::integer)::bigint,
               sqlmine_internal.concatenate_lists(array_agg(ROW(gaps)::sqlmine_internal.float_list))
        FROM (SELECT {{group_names}} item, item_index, count, gaps, unnest(next_items) AS next_item,
                     generate_subscripts(next_items, 1) AS next_index {{task_key}}
              FROM (SELECT {{group_names}} count, pair.gaps, pair.next_items, unnest(pair.items) AS item,
                           generate_subscripts(pair.items, 1) AS item_index {{task_key}}
                    FROM (SELECT {{group_names}} last_flag = '1'::xid, count(*),
                                 array_agg(gap::float8) FILTER (WHERE gap IS NOT NULL),
                                 coalesce(sqlmine_internal.list_distinct_items(previous_items), '{NULL}'),
                                 sqlmine_internal.list_distinct_items(items) {{task_key}}
                          FROM (SELECT {{group_names}} items,
                                       CASE WHEN next_gap {{is_in_session}} THEN '0'::xid ELSE '1'::xid END AS last_flag,
                                       CASE WHEN gap {{is_in_session}} THEN gap END AS gap,
                                       CASE WHEN gap {{is_in_session}} THEN previous_items END AS previous_items {{task_key}}
                                FROM (SELECT {{group_names}} array_agg(item) AS items,
                                             lag(array_agg(item)) OVER by_time AS previous_items,
                                             ticks - lag(ticks) OVER by_time AS gap, lead(ticks) OVER by_time - ticks AS next_gap
                                             {{task_key}}
                                      FROM ({{events}} ORDER BY {{partition_columns}}, ticks) events
                                      GROUP BY {{partition_columns}}, ticks
                                      WINDOW by_time AS (PARTITION BY {{partition_columns}} ORDER BY ticks)) transactions) pairs
                          GROUP BY {{group_names}} previous_items, items, last_flag {{task_key}}
                         ) counted ({{group_names}} is_last, count, gaps, previous_items, items),
                    LATERAL (VALUES (previous_items, items, gaps), (CASE WHEN is_last THEN items END, '{NULL}', NULL))
                        pair (items, next_items, gaps)) by_item) by_pair
        GROUP BY {{group_names}} item, next_item {{task_key}}$q$, jsonb_build_object(
            'group_names', list_group_names(c_source),
            'task_key', build_task_key_sql(run.plan),
            'partition_columns', render_columns(list_key_columns(c_source), '{{name}}', ', ') || build_task_key_sql(run.plan),
            'is_in_session', coalesce('<= ' || c_session_gap, 'IS NOT NULL'),
            'events', build_events_sql(c_source, run.plan, source_rows_sql,
                                       coalesce('NOT ARRAY[item] <@ ' || build_item_array_sql(c_source, (run.options).exclude),
                                                'true')))), c_columns))));
END $$;

-- An item's occurrences are its arrivals. The lift divides the probability by that after any transaction or, for a start, by the
-- share of all transactions that have next_item.
CREATE FUNCTION build_transitions_sql(source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        WITH totals AS MATERIALIZED (
            SELECT *, sum(arrival_count) OVER by_next_item AS next_count,
                   sum(arrival_count) FILTER (WHERE item IS NOT NULL) OVER by_next_item AS follower_count,
                   sum(transaction_count) FILTER (WHERE next_item IS NOT NULL) OVER (PARTITION BY {{group_names}} true)
                       AS total_count
            FROM pg_temp.sqlmine_transition_counts WINDOW by_next_item AS (PARTITION BY {{group_names}} next_item)
        )
        SELECT {{group_columns}} g.item {{collation}} AS item, next_item {{collation}} AS next_item, g.count,
               g.count / item_count::float8 AS probability,
               g.count * total_count::float8
                   / (item_count * CASE WHEN g.item IS NULL THEN next_count ELSE follower_count END)::float8 AS lift,
               {{median_gap}} AS median_gap {{label_columns}}
        FROM totals g
        JOIN (SELECT DISTINCT {{group_names}} next_item AS item, next_count AS item_count FROM totals) p
          ON ARRAY[p.item] = ARRAY[g.item] AND {{group_condition}}
        {{label_joins}} ORDER BY g.count DESC, g.item, next_item$q$, jsonb_build_object(
        'group_names', list_group_names(source), 'group_columns', build_group_columns_sql(source),
        'collation', (source.item).declared_collation, 'median_gap', build_gap_sql(source.event_time, 'median_gap'),
        'group_condition', build_group_join_condition(source),
        'label_columns', CASE WHEN has_labels(source) THEN ', a.label AS item_label, b.label AS next_item_label' END,
        'label_joins', CASE WHEN has_labels(source) THEN
            'LEFT JOIN pg_temp.sqlmine_items a ON ARRAY[a.item] = ARRAY[g.item] '
            'LEFT JOIN pg_temp.sqlmine_items b ON ARRAY[b.item] = ARRAY[next_item]' END))
$$;
