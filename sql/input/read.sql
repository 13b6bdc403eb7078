-- Reads the source, in a single statement, into baskets that are hash-distributed over the tasks.
-- In work tables, the basket columns are named b1, b2, ... and the group columns g1, g2, ...

-- A basket row costs about a third as much as a sequence row.
CREATE FUNCTION compute_weighted_row_count(source source_description, row_count double precision) RETURNS double precision
LANGUAGE sql IMMUTABLE AS $$
    SELECT row_count / CASE WHEN (source.event_time).name IS NULL THEN 3 ELSE 1 END
$$;

-- On a single node, each task can scan an ordinary table directly, because all tasks use the statement's snapshot.
CREATE FUNCTION can_scan_directly(options options, source source_description) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT relkind IN ('r', 'm') AND relpersistence <> 't' AND NOT relrowsecurity AND NOT relhassubclass
           AND (has_local_tasks() OR options.is_refresh) AND cardinality(source.basket) > 0
    FROM pg_class WHERE oid = source.relation
$$;

CREATE FUNCTION build_task_id_sql(plan execution_plan, hash_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('(%L::integer[])[1 + coalesce(%s, 0) %% %s]', plan.task_ids, hash_sql, cardinality(plan.task_ids))
$$;

-- NaN becomes NULL: it is not a valid time, although it sorts after all numbers.
CREATE FUNCTION build_event_time_sql(event_time source_column) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(CASE WHEN get_base_type(event_time.type) = ANY ('{float4, float8, numeric}'::regtype[])
                       THEN 'NULLIF(%I, ''NaN'')::%s' ELSE '%I::%s' END, event_time.name, event_time.type_sql)
    WHERE event_time.name IS NOT NULL
$$;

CREATE FUNCTION build_customer_key_sql(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(', ' || source.customer_key_sql || ' AS customer_key', '')
$$;

-- The query returns one row per item of a basket. An empty array produces one row with a NULL item.
CREATE FUNCTION build_source_rows_sql(source source_description, extra_columns text DEFAULT '') RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql(
        'SELECT {{basket_columns}} {{group_columns}} {{item}} AS item {{label_column}} {{extra_columns}} FROM {{relation}}',
        jsonb_build_object(
            'basket_columns', render_columns(source.basket, '{{name:identifier}} {{fast_collation}} AS b{{index}}, '),
            'group_columns', render_columns(source.group_by, '{{name:identifier}} {{fast_collation}} AS g{{index}}, '),
            'item', render_sql(CASE WHEN (source.item).is_array
                                    THEN $q$unnest(CASE WHEN cardinality({{item}}) > 0 THEN {{item}} ELSE '{NULL}' END)$q$
                                    ELSE '{{item}}' END,
                               jsonb_build_object('item', build_item_sql(source.item))) || '::' || format_work_type(source.item),
            'label_column', CASE WHEN (source.label).name IS NOT NULL
                                 THEN format(', %I::text COLLATE "C" AS label', (source.label).name) END,
            'extra_columns', coalesce(', ' || build_event_time_sql(source.event_time) || ' AS event_time', '')
                             || build_customer_key_sql(source) || coalesce(', ' || source.line_value_sql || ' AS line_value', '')
                             || extra_columns,
            'relation', source.relation))
$$;

-- The columns of build_source_rows_sql.
CREATE FUNCTION list_source_row_columns(source source_description) RETURNS source_column[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT rename_column(source.basket[index], 'b' || index) FROM generate_subscripts(source.basket, 1) index
        UNION ALL SELECT rename_column(source.group_by[index], 'g' || index) FROM generate_subscripts(source.group_by, 1) index
        UNION ALL SELECT rename_column(source.item, 'item')
        UNION ALL SELECT rename_column(make_column('text', 'COLLATE "C"'), 'label') WHERE (source.label).name IS NOT NULL
        UNION ALL SELECT rename_column(source.event_time, 'event_time') WHERE (source.event_time).name IS NOT NULL
        UNION ALL SELECT rename_column(make_column('bigint'), 'customer_key') WHERE source.customer_key_sql IS NOT NULL
        UNION ALL SELECT rename_column(make_column('numeric'), 'line_value') WHERE source.line_value_sql IS NOT NULL)
$$;

-- The columns that have one value per basket, and are stored with the tid lists as arrays indexed by tid.
CREATE FUNCTION list_basket_attributes(source source_description) RETURNS source_column[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT ROW('b' || ordinality, type, type_sql, declared_collation, fast_collation, false, NULL)::source_column
        FROM unnest(source.basket) WITH ORDINALITY WHERE source.keeps_basket_ids
        UNION ALL
        SELECT ROW('customer_key', 'bigint', 'bigint', '', '', false, NULL)::source_column
        WHERE source.customer_key_sql IS NOT NULL)
$$;

-- The query returns one row per basket. Rows with a NULL basket id are aggregated too, and have is_skipped set.
CREATE FUNCTION build_baskets_sql(source source_description, source_rows_sql text, task_id_sql text,
                                  is_grouped_by_task boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT {{task_id}} AS task_id, {{group_columns}} COALESCE({{hash}}, 0) AS hash, {{is_null_basket}} AS is_skipped,
               count(*) AS row_count, count(item) AS item_count, array_remove(array_agg(DISTINCT item), NULL) AS items
               {{basket_id_columns}} {{customer_column}} {{line_columns}}
        FROM ({{source_rows}}) source_rows
        GROUP BY {{task_column}} {{group_columns}} {{basket_columns}}$q$, jsonb_build_object(
        'task_id', task_id_sql,
        'basket_id_columns', CASE WHEN source.keeps_basket_ids THEN render_columns(source.basket, ', b{{index}}') END,
        'customer_column', CASE WHEN source.customer_key_sql IS NOT NULL THEN ', min(customer_key) AS customer_key' END,
        'line_columns', CASE WHEN source.line_value_sql IS NOT NULL
                             THEN ', array_agg(item) AS line_items, array_agg(line_value) AS line_values' END,
        'group_columns', list_group_names(source),
        'hash', build_basket_hash_sql(source),
        'is_null_basket', build_null_basket_condition(source),
        'source_rows', source_rows_sql,
        'task_column', CASE WHEN is_grouped_by_task THEN 'task_id,' END,
        'basket_columns', render_columns(source.basket, 'b{{index}}', ', ')))
$$;

CREATE FUNCTION build_null_basket_condition(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('(%s)', render_columns(source.basket, 'b{{index}} IS NULL', ' OR '))
$$;

-- The same columns as build_baskets_sql, for a source in which each row is a complete basket without an id.
CREATE FUNCTION build_array_baskets_sql(source source_description, plan execution_plan) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT {{task_id}} AS task_id, {{group_columns}} hash, false AS is_skipped, 1::bigint AS row_count,
               sqlmine_internal.count_items(items) AS item_count, sqlmine_internal.list_distinct_items(items) AS items
               {{attribute_columns}}
        FROM (SELECT {{renamed_group_columns}} {{items}} AS items, hashfloat8(random()) & 2147483647 AS hash {{customer_key}}
              FROM {{relation}}) source_rows$q$, jsonb_build_object(
        'task_id', build_task_id_sql(plan, 'hash'),
        'group_columns', list_group_names(source),
        'renamed_group_columns', render_columns(source.group_by, '{{name:identifier}} {{fast_collation}} AS g{{index}}, '),
        'items', build_item_sql(source.item) || '::' || format_work_type(source.item, is_array => true),
        'attribute_columns', render_columns(list_basket_attributes(source), ', {{name}}'),
        'customer_key', build_customer_key_sql(source),
        'relation', source.relation))
$$;

-- count_items and list_distinct_items may run under the caller's search_path, so they schema-qualify all names.
CREATE FUNCTION count_items(items anyarray) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT pg_catalog.count(item) FROM (SELECT pg_catalog.unnest(items)) elements (item)
$$;

CREATE FUNCTION list_distinct_items(items anyarray) RETURNS anyarray
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT pg_catalog.array_remove(pg_catalog.array_agg(DISTINCT item), NULL)
    FROM (SELECT pg_catalog.unnest(items)) elements (item)
$$;

-- Copies the source into a task table. baskets_sql and source_rows_sql are task queries on it; source_rows_sql is NULL if the
-- rows were aggregated into baskets before staging. row_count approximates the number of item occurrences.
CREATE FUNCTION stage_source(source source_description, INOUT plan execution_plan,
                             OUT baskets_sql text, OUT source_rows_sql text, OUT row_count bigint)
LANGUAGE plpgsql AS $$
DECLARE
    v_task_id_sql text;
    v_distribution_column text := get_distribution_column(plan, source.relation);
    v_has_label boolean := (source.label).name IS NOT NULL;
    -- Citus would aggregate a basket that spans shards on the coordinator, so its rows are redistributed first, and are
    -- aggregated in the target shard.
    v_stages_rows boolean := v_has_label OR (source.event_time).name IS NOT NULL OR source.line_value_sql IS NOT NULL
        OR cardinality(source.basket) > 0 AND v_distribution_column IS NOT NULL
        AND NOT EXISTS (SELECT FROM unnest(source.basket || source.group_by) c WHERE c.name = v_distribution_column);
    v_group_columns text := list_group_definitions(source);
    v_item_array_type text := format_work_type(source.item, is_array => true);
    v_query text;
BEGIN
    plan := create_task_table(plan, 'staged_rows', CASE WHEN v_stages_rows
        THEN 'task_id integer' || render_columns(list_source_row_columns(source), ', {{name}} {{type}} {{fast_collation}}')
        ELSE concat('task_id integer, ', v_group_columns, 'hash integer, is_skipped boolean, row_count bigint, ',
                    'item_count bigint, items ', v_item_array_type,
                    render_columns(list_basket_attributes(source), ', {{name}} {{type}} {{fast_collation}}'))
        END);
    v_task_id_sql := build_task_id_sql(plan, build_basket_hash_sql(source));
    v_query := CASE
        WHEN v_stages_rows THEN format('SELECT %s, * FROM (%s) source_rows', v_task_id_sql, build_source_rows_sql(source))
        WHEN cardinality(source.basket) = 0 THEN build_array_baskets_sql(source, plan)
        ELSE build_baskets_sql(source, build_source_rows_sql(source), v_task_id_sql) END;
    PERFORM insert_as_caller(plan, 'staged_rows', v_query);

    baskets_sql := 'SELECT * FROM pg_temp.sqlmine_staged_rows WHERE ' || build_task_filter(plan, 'task_id');
    IF v_stages_rows THEN
        source_rows_sql := baskets_sql;
        baskets_sql := build_baskets_sql(source, source_rows_sql, 'task_id', is_grouped_by_task => true);
    END IF;
    EXECUTE format('SELECT coalesce(sum(%s), 0) FROM pg_temp.sqlmine_staged_rows',
                   CASE WHEN v_stages_rows THEN '1' ELSE 'item_count' END)
    INTO row_count;
END $$;

-- Stores the source's tid lists in a task table, and its groups and item counts on the coordinator.
CREATE FUNCTION read_source(run run) RETURNS run
LANGUAGE plpgsql AS $$
BEGIN
    IF can_attach_prepared_baskets(run.options, run.source) THEN
        run.plan := attach_prepared_baskets(run);
    ELSE
        run := read_tid_lists(run);
    END IF;
    run.plan.row_count := count_input(run);
    RETURN run;
END $$;

-- Creates the execution plan. Returns task queries for the source's rows and baskets, as stage_source does.
CREATE FUNCTION scan_source(INOUT run run, OUT source_rows_sql text, OUT baskets_sql text)
LANGUAGE plpgsql AS $$
DECLARE
    v_is_direct_scan boolean;
    v_row_count double precision;
    v_task_id_sql text;
    v_staged_source record;
BEGIN
    v_is_direct_scan := can_scan_directly(run.options, run.source);
    v_row_count := CASE WHEN v_is_direct_scan THEN estimate_rows(run.source) ELSE 'Infinity' END;
    -- In a refresh, the changed rows are already on this node, as is the stored state.
    run.plan := create_execution_plan(compute_weighted_row_count(run.source, v_row_count), (run.options).partitions,
                                      is_local => (run.options).is_refresh);

    IF v_is_direct_scan AND should_split_scan(run.plan, v_row_count) THEN
        run.plan.row_count := v_row_count;
        source_rows_sql := exchange_source_rows(run.source, run.plan);
        baskets_sql := build_baskets_sql(run.source, source_rows_sql, 'task_id', is_grouped_by_task => true);
    ELSIF v_is_direct_scan THEN
        v_task_id_sql := format('COALESCE(%s, 0) %% %s', build_basket_hash_sql(run.source), cardinality((run.plan).task_ids));
        source_rows_sql := render_sql(
            'SELECT COALESCE($1, {{task_id}}) AS task_id, * FROM ({{source_rows}}) unfiltered_rows WHERE {{task_filter}}',
            jsonb_build_object('source_rows', build_source_rows_sql(run.source), 'task_id', v_task_id_sql,
                               'task_filter', build_task_filter(run.plan, v_task_id_sql)));
        baskets_sql := build_baskets_sql(run.source, source_rows_sql, format('COALESCE($1, %s)', v_task_id_sql));
    ELSE
        v_staged_source := stage_source(run.source, run.plan);
        run.plan := v_staged_source.plan;
        source_rows_sql := v_staged_source.source_rows_sql;
        baskets_sql := v_staged_source.baskets_sql;
        v_row_count := v_staged_source.row_count;
        run.plan.is_parallel := (run.plan).is_parallel
            AND should_use_multiple_tasks(compute_weighted_row_count(run.source, v_row_count));
    END IF;

    run.plan.row_count := v_row_count;
    -- A sequence bitmap has one bit per row, not per basket, so partitions are smaller.
    run.plan.partition_count := coalesce((run.options).partitions, choose_partition_count(
        run.plan, v_row_count * CASE WHEN ((run.source).event_time).name IS NULL THEN 1 ELSE 3 END,
        CASE WHEN v_row_count > 5000 THEN estimate_item_bytes(run.source, CASE
            WHEN v_is_direct_scan THEN build_source_rows_sql(run.source) || coalesce(
                ' TABLESAMPLE SYSTEM (' || get_sample_percent((run.source).relation) || ') REPEATABLE (0)', '')
            ELSE coalesce(source_rows_sql, format('SELECT unnest(items) AS item FROM (%s) baskets', baskets_sql)) END) END));
END $$;

CREATE FUNCTION read_tid_lists(run run) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    v_scan record := scan_source(run);
BEGIN
    IF ((run.source).event_time).name IS NULL THEN
        PERFORM invert_baskets(v_scan.run, v_scan.baskets_sql, v_scan.source_rows_sql);
    ELSE
        PERFORM invert_events(v_scan.run, v_scan.source_rows_sql);
    END IF;
    RETURN v_scan.run;
END $$;

-- The columns of build_source_rows_sql that identify a basket: b1, b2, ..., g1, g2, ...
CREATE FUNCTION list_key_columns(source source_description) RETURNS source_column[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT (list_source_row_columns(source))[: cardinality(source.basket || source.group_by)]
$$;
