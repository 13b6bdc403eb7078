-- Counts the sequences that reach each step of a funnel, by any match.

-- The events are ordered by sequence, time and descending step, so that two steps at one time never chain. Step 0 is any other
-- event. Each gap is from the earliest match of the previous step that allows a sequence's first match of this one.
--
-- An event matches its step if the latest match of the previous step is within the limits. No earlier match can be better: its
-- gap is longer, and it starts no later. So one pass suffices, and v_next_matches is walked at most once per sequence and step.
CREATE FUNCTION scan_funnel(sequence_ids bigint[], steps integer[], ticks anyarray, max_gap anyelement,
                            max_span anyelement, session_gap anyelement)
RETURNS TABLE (step integer, count bigint, gaps float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    c_is_unlimited constant boolean := max_gap IS NULL AND max_span IS NULL;
    v_reached_step integer := 0;
    v_first_matches integer[];  -- by step: the index of its first match in the current sequence
    v_last_matches integer[];
    -- By event:
    v_start_indexes integer[] := array_fill(0, ARRAY[cardinality(steps)]);  -- the latest start of a match that ends here
    v_next_matches integer[] := v_start_indexes;                            -- the next match of the same step
    v_previous integer;
    v_reached_steps integer[] := '{}'::integer[];
    v_gaps float8[] := '{}'::float8[];
BEGIN
    PERFORM trace_event('scan_funnel');
    FOR index IN 1 .. cardinality(steps) LOOP
        IF sequence_ids[index] <> sequence_ids[index - 1]
           OR session_gap IS NOT NULL AND ticks[index] - ticks[index - 1] > session_gap THEN
            v_reached_step := 0;
        END IF;
        -- Without limits, only a step's first match matters.
        CONTINUE WHEN steps[index] > v_reached_step + 1 OR steps[index] <= v_reached_step * c_is_unlimited::integer;
        step := steps[index];
        v_previous := v_last_matches[step - 1];
        CONTINUE WHEN ticks[index] - ticks[v_previous] > max_gap OR ticks[index] - ticks[v_start_indexes[v_previous]] > max_span;
        v_start_indexes[index] := coalesce(v_start_indexes[v_previous], index);
        IF step <= v_reached_step THEN
            v_next_matches[v_last_matches[step]] := index;
        ELSE
            v_previous := v_first_matches[step - 1];
            WHILE ticks[index] - ticks[v_previous] > max_gap OR ticks[index] - ticks[v_start_indexes[v_previous]] > max_span LOOP
                v_previous := v_next_matches[v_previous];
            END LOOP;
            v_reached_step := step;
            v_first_matches[step] := index;
            v_reached_steps := v_reached_steps || step;
            v_gaps := v_gaps || coalesce((ticks[index] - ticks[v_previous])::float8, 0);
        END IF;
        v_last_matches[step] := index;
    END LOOP;
    RETURN QUERY SELECT reached_step, count(*), array_agg(gap) FILTER (WHERE reached_step > 1)
                 FROM (SELECT unnest(v_reached_steps), unnest(v_gaps)) reached (reached_step, gap) GROUP BY reached_step;
END $$;

-- Each step as the source's item type, or NULL if it is not valid for that type. Warns of each step that never occurs.
CREATE FUNCTION resolve_steps(options options, source source_description) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    c_parsable_items constant text[] := filter_parsable_items(options, source, 'steps', options.steps);
    c_items constant text[] :=
        ARRAY(SELECT CASE WHEN step = ANY (c_parsable_items) THEN step END FROM unnest(options.steps) step);
    v_missing_items text[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT DISTINCT step::text FROM unnest(%s) step '
                   'WHERE NOT EXISTS (SELECT FROM pg_temp.sqlmine_items WHERE ARRAY[item] = ARRAY[step %s]))',
                   build_item_array_sql(source, c_parsable_items), (source.item).fast_collation)
    INTO v_missing_items;
    PERFORM emit_warning(concat(format('the step "%s" never occurs, so it and all later steps have a count of 0', step),
                                '; did you mean "' || find_similar_name(step, ARRAY(
                                    SELECT item::text FROM pg_temp.sqlmine_items ORDER BY count DESC LIMIT 20000)) || '"?'))
    FROM unnest(v_missing_items) step;
    RETURN c_items;
END $$;

-- Sorting by partition, and then each partition in memory, is faster than one sort whose first key has few values.
CREATE FUNCTION build_funnel_sql(run run, source_rows_sql text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_source constant source_description := run.source;
    c_steps_sql constant text :=
        build_item_array_sql(c_source, resolve_steps(run.options, c_source)) || ' ' || (c_source.item).fast_collation;
    c_columns constant text := list_group_definitions(c_source) || 'step integer, count bigint, gaps float8[]';
    c_has_repeated_steps constant boolean :=
        (SELECT count(DISTINCT step) < count(*) FROM unnest((run.options).steps) step);
BEGIN
    RETURN render_sql($q$
        SELECT {{group_columns}} step, g.item {{collation}} AS item, g.count,
               g.count / nullif(first_value(g.count) OVER by_step, 0)::float8 AS conversion,
               g.count / nullif(lag(g.count) OVER by_step, 0)::float8 AS step_conversion, {{median_gap}} AS median_gap,
               lag(g.count) OVER by_step - g.count AS drop_off {{label_column}}
        FROM (SELECT {{group_names}} step, ({{steps}})[step] AS item, sum(count)::bigint AS count,
                     compute_median(array_agg(ROW(gaps)::float_list)) AS median_gap
              FROM (SELECT * FROM run_query({{task_query:literal}}) AS task_counts ({{columns}})
                    UNION ALL SELECT {{group_names}} generate_subscripts({{steps}}, 1), 0, NULL FROM ({{groups}}) groups) counts
              GROUP BY {{group_names}} step) g
        LEFT JOIN pg_temp.sqlmine_items i ON ARRAY[i.item] = ARRAY[g.item]
        WINDOW by_step AS (PARTITION BY {{group_names}} true ORDER BY step)$q$, jsonb_build_object(
        'group_columns', build_group_columns_sql(c_source), 'group_names', list_group_names(c_source), 'steps', c_steps_sql,
        'collation', (c_source.item).declared_collation, 'median_gap', build_gap_sql(c_source.event_time, 'median_gap'),
        'label_column', CASE WHEN has_labels(c_source) THEN ', i.label AS item_label' END, 'columns', c_columns,
        'groups', CASE WHEN (run.options).group_by IS NULL THEN 'SELECT'
                       ELSE format('SELECT DISTINCT %s true FROM pg_temp.sqlmine_event_counts', list_group_names(c_source)) END,
        'task_query', build_task_query(run.plan, render_sql($q$
            SELECT {{group_names}} counts.*
            FROM (SELECT {{group_names}} {{key_arrays}}, array_agg(step) AS steps, array_agg(ticks) AS ticks
                  FROM (SELECT *, {{step}} AS step FROM ({{events}}) events
                        ORDER BY {{group_names}} local_index {{task_key}}) by_partition
                  GROUP BY {{group_names}} local_index {{task_key}}) partitions,
                 LATERAL (SELECT array_agg(sequence_id), array_agg(step), array_agg(ticks)
                          FROM (SELECT step, ticks, dense_rank() OVER (ORDER BY {{key_columns}}) AS sequence_id
                                FROM (SELECT {{unnested_keys}}, unnest(steps) AS step, unnest(ticks) AS ticks
                                      ORDER BY {{key_columns}}, ticks, step DESC) events) numbered
                         ) sorted (sequence_ids, steps, ticks),
                 LATERAL sqlmine_internal.scan_funnel(sequence_ids, sorted.steps, sorted.ticks, {{limits}}) counts$q$,
            jsonb_build_object(
                'group_names', list_group_names(c_source), 'key_columns', render_columns(c_source.basket, 'b{{index}}', ', '),
                'key_arrays', render_columns(c_source.basket, 'array_agg(b{{index}}) AS b{{index}}', ', '),
                'unnested_keys', render_columns(c_source.basket, 'unnest(b{{index}}) AS b{{index}}', ', '),
                'task_key', build_task_key_sql(run.plan),
                'step', format(CASE WHEN c_has_repeated_steps
                                    THEN 'unnest(coalesce(nullif(array_positions(%s, item), ''{}''), ''{0}''))'
                                    ELSE 'coalesce(array_position(%s, item), 0)' END, c_steps_sql),
                'limits', (SELECT string_agg(quote_nullable(convert_to_ticks(c_source.event_time, duration)), ', ')
                           FROM unnest(ARRAY[(c_source.constraints).max_gap, (c_source.constraints).max_span,
                                             c_source.session_gap]) duration),
                'events', build_events_sql(c_source, run.plan, source_rows_sql, CASE WHEN c_source.session_gap IS NULL
                    THEN format('array_position(%s, item) IS NOT NULL', c_steps_sql) ELSE 'true' END))), c_columns)));
END $$;
