-- Encodes each partition's frequent items as an events value.

-- Retains the transactions that contain a frequent item, and converts the time constraints to offsets between them.
-- sequence_ids, event_times and event_ticks are indexed by row, and a tid list identifies a transaction by its first row.
-- - With filler_item_id, a transaction is also retained if it has any item but excluded_items. A positive id is added to all
--   transactions, and 0, which the search ignores, only to those that would otherwise be empty.
-- - With required_items, only the sequences that contain one of them are retained.
-- - A direction of -1 reverses time.
CREATE FUNCTION encode_events(items anyarray, tid_lists tid_list[], sequence_ids integer[], event_times numeric[],
                              event_ticks float8[], frequent_items anyarray, constraints time_constraints,
                              filler_item_id integer, excluded_items anyarray, required_items anyarray, direction integer)
RETURNS events LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET plan_cache_mode = force_generic_plan
SET jit = off SET enable_nestloop = off AS $$
DECLARE
    v_tid_lists tid_list[] := select_frequent_tid_lists(items, tid_lists, frequent_items);
    v_filler_rows integer[];
    v_is_required boolean[];  -- indexed by sequence id
    v_row_index integer;
    v_row_indexes integer[];  -- the first row of each retained transaction
    v_events events;
BEGIN
    IF filler_item_id IS NOT NULL THEN
        v_filler_rows := ARRAY(
            SELECT unnest((tid_list).tids) FROM (SELECT unnest(items), unnest(tid_lists)) lists (item, tid_list)
            WHERE NOT ARRAY[item] <@ excluded_items OR excluded_items IS NULL
            EXCEPT SELECT unnest(t.tids) FROM unnest(v_tid_lists) t WHERE filler_item_id = 0);
    END IF;
    IF required_items IS NOT NULL THEN
        v_is_required := array_fill(false, ARRAY[cardinality(sequence_ids)]);
        FOREACH v_row_index IN ARRAY
            ARRAY(SELECT unnest(t.tids) FROM unnest(select_frequent_tid_lists(items, tid_lists, required_items)) t)
        LOOP
            v_is_required[sequence_ids[v_row_index]] := true;
        END LOOP;
    END IF;
    SELECT array_agg(item_id), array_agg(transaction_id), array_agg(row_index) FILTER (WHERE is_first_occurrence)
    INTO v_events.item_ids, v_events.transaction_ids, v_row_indexes
    FROM (SELECT *, (dense_rank() OVER by_row)::integer AS transaction_id,
                 rank() OVER by_row = row_number() OVER by_row AS is_first_occurrence
          FROM (SELECT unnest(tid_list.tids) AS row_index, tid_list.ordinality::integer AS item_id
                FROM unnest(v_tid_lists) WITH ORDINALITY tid_list
                UNION ALL SELECT unnest(v_filler_rows), filler_item_id) occurrences
          WHERE v_is_required IS NULL OR v_is_required[sequence_ids[row_index]]
          WINDOW by_row AS (ORDER BY row_index * direction)) numbered;
    SELECT array_agg(sequence_id), array_agg(sequence_length) INTO v_events.sequence_ids, v_events.sequence_lengths
    FROM (SELECT sequence_ids[row_index] * direction AS sequence_id, count(*)::integer AS sequence_length
          FROM (SELECT unnest(v_row_indexes)) transactions (row_index)
          GROUP BY 1 ORDER BY 1) sequences;
    IF event_ticks IS NOT NULL THEN
        v_events.ticks := ARRAY(SELECT event_ticks[unnest(v_row_indexes)]);
    END IF;
    IF event_times IS NOT NULL THEN
        SELECT array_agg(min_gap_offset), array_agg(max_gap_offset), array_agg(max_span_offset), array_agg(window_offset)
        INTO v_events.min_gap_offsets, v_events.max_gap_offsets, v_events.max_span_offsets, v_events.window_offsets
        FROM (SELECT count(*) OVER (by_time RANGE BETWEEN CURRENT ROW AND constraints.min_gap FOLLOWING) AS min_gap_offset,
                     count(*) OVER (by_time RANGE BETWEEN CURRENT ROW
                                    AND coalesce(constraints.max_gap, 'Infinity') FOLLOWING) - 1 AS max_gap_offset,
                     count(*) OVER (by_time RANGE BETWEEN CURRENT ROW
                                    AND coalesce(constraints.max_span, 'Infinity') FOLLOWING) - 1 AS max_span_offset,
                     count(*) OVER (by_time RANGE constraints.window_size PRECEDING) - 1 AS window_offset
              FROM (SELECT unnest(v_row_indexes)) transactions (row_index)
              WINDOW by_time AS (PARTITION BY sequence_ids[row_index] ORDER BY event_times[row_index] * direction)
              ORDER BY row_index * direction) offsets;
    END IF;
    RETURN v_events;
END $$;

-- The fields of the type events, as column definitions.
CREATE FUNCTION get_event_columns() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'item_ids integer[], transaction_ids integer[], sequence_ids integer[], sequence_lengths integer[], '
       'min_gap_offsets integer[], max_gap_offsets integer[], max_span_offsets integer[], window_offsets integer[], '
       'ticks float8[]';

-- The search grows a pattern from its required item, so for ends_with it runs backward in time.
CREATE FUNCTION is_reversed_search(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT options.ends_with IS NOT NULL
$$;

-- Whether a rule's lift compares occurrences, and not sequences.
CREATE FUNCTION has_limited_gap(source source_description) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (source.constraints).max_gap IS NOT NULL OR (source.constraints).is_contiguous IS TRUE
$$;

-- A FROM item "events" for a row p of pg_temp.sqlmine_tid_lists. bindings may override the other arguments of encode_events.
CREATE FUNCTION build_encoded_events_sql(options options, source source_description, dictionary_sql text, bindings jsonb)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT render_sql(
        'LATERAL sqlmine_internal.encode_events(p.items, p.tid_lists, p.sequence_ids, p.event_times, {{ticks}}, {{dictionary}}, '
        '{{constraints:literal}}, {{filler_item_id}}, {{excluded_items}}, {{required_items}}, {{direction}}) events',
        jsonb_build_object('ticks', 'NULL', 'dictionary', dictionary_sql, 'constraints', source.constraints::text,
                           'filler_item_id', CASE WHEN options.contiguous THEN '0' ELSE 'NULL' END, 'required_items', 'NULL',
                           'excluded_items', coalesce(build_item_array_sql(source, options.exclude), 'NULL'), 'direction', 1)
        || jsonb_strip_nulls(bindings))
$$;

-- Encodes for the search or, with rule_item_ids, those items of all sequences in their own order, with their times. Under a
-- limited gap, the item id after the dictionary's last is then in every transaction.
CREATE FUNCTION encode_event_partitions(run run, rule_item_ids integer[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant text :=
        'task_id integer, group_id integer, partition_id integer, basket_count bigint, ' || get_event_columns();
    c_options constant options := run.options;
    c_dictionary_sql constant text := CASE WHEN rule_item_ids IS NULL THEN 'g.items' ELSE format(
        'sqlmine_internal.mask_elements(g.items, %L)', rule_item_ids) END;
BEGIN
    PERFORM create_task_table(run.plan, 'event_partitions', c_columns);
    PERFORM fill_task_table(run.plan, 'event_partitions', c_columns, render_sql($q$
        SELECT task_id, group_id, partition_id, basket_count, events.*
        FROM pg_temp.sqlmine_tid_lists p JOIN {{dictionaries}} ON {{join_condition}}, {{events}}
        WHERE {{task_filter}} AND basket_count > 0$q$,
        jsonb_build_object(
            'dictionaries', broadcast_dictionaries(run.source, run.plan, 'class_count > 0'),
            'join_condition', build_group_join_condition(run.source),
            'events', build_encoded_events_sql(c_options, run.source, c_dictionary_sql, CASE WHEN rule_item_ids IS NOT NULL
                THEN jsonb_build_object(
                    'ticks', 'p.event_ticks',
                    'filler_item_id', CASE WHEN has_limited_gap(run.source) THEN 'cardinality(g.items) + 1' END)
                ELSE jsonb_build_object(
                    'direction', CASE WHEN is_reversed_search(c_options) THEN -1 END,
                    'required_items', build_item_array_sql(run.source,
                                                           coalesce(c_options.must_contain, get_required_items(c_options)))) END),
            'task_filter', build_task_filter(run.plan, 'task_id'))));
END $$;
