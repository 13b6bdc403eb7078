-- Synchronizes the stored partitions with the source, reading only the periods that changed.
-- A period is identified by a hash of its value. A change is detected from its row count and the sum of its rows' hashes.

CREATE FUNCTION read_periods(run run) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    v_unchanged_periods bigint[];
    v_old_period_count bigint;
BEGIN
    PERFORM open_state(run);
    v_old_period_count := (SELECT count(*) FROM pg_temp.sqlmine_state_periods);
    PERFORM copy_changed_rows(run.options, run.source);
    v_unchanged_periods := ARRAY(SELECT period FROM pg_temp.sqlmine_state_periods);
    PERFORM store_changed_periods(run.source, v_unchanged_periods);
    PERFORM log_plan(jsonb_build_object('periods', count(*), 'periods_read', count(*) - cardinality(v_unchanged_periods),
                                        'periods_outdated', v_old_period_count - cardinality(v_unchanged_periods)))
    FROM pg_temp.sqlmine_state_periods;
    PERFORM log_stage('fingerprint',
                      format('%s of %s periods are new or changed', count(*) - cardinality(v_unchanged_periods), count(*)))
    FROM pg_temp.sqlmine_state_periods;

    run.plan := read_changed_rows(run, v_unchanged_periods);
    PERFORM replace_partitions(run.source, run.plan, v_unchanged_periods);
    IF (run.options).is_refresh THEN
        run := use_stored_partitions(run);
    END IF;
    IF NOT uses_negative_border(run.options) THEN
        PERFORM clear_border();
    END IF;
    run.plan.row_count := count_input(run);
    RETURN run;
END $$;

-- Each column is mixed into the hash of the previous columns as a seed, which preserves all 64 bits. The mixing is not linear,
-- so the sum over a period changes when two rows swap values.
CREATE FUNCTION build_row_hash_sql(source source_description) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_hash_sql text := '1';
    v_fingerprint_sql text;
BEGIN
    FOREACH v_fingerprint_sql IN ARRAY
        ARRAY(SELECT build_fingerprint_sql(source.basket[index], 'b' || index) FROM generate_subscripts(source.basket, 1) index)
        || build_fingerprint_sql(source.item, 'item')
        || ARRAY(SELECT build_fingerprint_sql(make_column('text'), 'label') WHERE (source.label).name IS NOT NULL)
    LOOP
        v_hash_sql := format('hashint4extended(0, %s # %s)', v_hash_sql, v_fingerprint_sql);
    END LOOP;
    RETURN v_hash_sql;
END $$;

-- An integer basket id is not hashed. Such ids usually increase with time, so the key ranges of two periods rarely overlap.
CREATE FUNCTION build_basket_key_sql(source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN cardinality(source.basket) = 0 THEN 'NULL::bigint'
                WHEN cardinality(source.basket) > 1
                THEN format('CASE WHEN NOT %s THEN hash_record_extended(ROW(%s), 0) END',
                            build_null_basket_condition(source), render_columns(source.basket, 'b{{index}}', ', '))
                WHEN (source.basket[1]).type = ANY ('{int2, int4, int8}'::regtype[]) THEN 'b1::bigint'
                ELSE build_hash64_sql(source.basket[1], 'b1') END
$$;

-- One statement compares the fingerprints and copies the changed periods' rows, so that both use one snapshot of the source.
CREATE FUNCTION copy_changed_rows(options options, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_period_column source_column := find_key_column(source.relation, options.period);
    v_item_type text := (source.item).type_sql || CASE WHEN (source.item).is_array THEN '[] ' ELSE ' ' END
                        || (source.item).fast_collation;
    v_column_names text := render_columns(source.basket, 'b{{index}}, ') || 'item, label, period';
    v_columns text := format('%s item %s, label text COLLATE "C", period bigint',
                             render_columns(source.basket, 'b{{index}} {{type}} {{fast_collation}}, '), v_item_type);
BEGIN
    PERFORM create_work_view('period_rows', render_sql($q$
        SELECT {{basket_columns}} {{item}}::{{item_type}} AS item, {{label}}::text COLLATE "C" AS label,
               coalesce({{period_hash}}, 0) AS period, {{period_column:identifier}} AS period_value
        FROM {{source}}$q$,
        jsonb_build_object(
            'basket_columns', render_columns(source.basket, '{{name:identifier}}::{{type}} {{fast_collation}} AS b{{index}}, '),
            'item', build_item_sql(source.item), 'item_type', v_item_type,
            'label', coalesce(quote_ident((source.label).name), 'NULL'),
            'period_hash', build_hash64_sql(v_period_column, quote_ident(v_period_column.name)),
            'period_column', v_period_column.name, 'source', source.relation::text)));
    PERFORM create_work_view('fingerprints', format(
        'SELECT coalesce(%s, 0) AS period, sum(count)::bigint AS row_count, sum(sum) AS fingerprint '
        'FROM (SELECT period_value, count(*), sum(%s) FROM pg_temp.sqlmine_period_rows GROUP BY 1) by_value GROUP BY 1',
        build_hash64_sql(v_period_column, 'period_value'), build_row_hash_sql(source)));
    PERFORM create_shared_table('changed_rows', v_columns);
    EXECUTE format($q$
        WITH unchanged AS MATERIALIZED (
            SELECT period FROM pg_temp.sqlmine_state_periods
            NATURAL JOIN query_as_caller('TABLE pg_temp.sqlmine_fingerprints')
                AS source_periods (period bigint, row_count bigint, fingerprint numeric)
            WHERE EXISTS (TABLE pg_temp.sqlmine_state_periods)
        ), outdated AS (
            DELETE FROM pg_temp.sqlmine_state_periods WHERE period NOT IN (TABLE unchanged)
        )
        INSERT INTO pg_temp.sqlmine_changed_rows
        SELECT * FROM query_as_caller($1 || '(' || quote_literal(ARRAY(TABLE unchanged)) || ')') AS changed (%s)$q$, v_columns)
    USING format('SELECT %s FROM pg_temp.sqlmine_period_rows WHERE period OPERATOR(pg_catalog.<>) ALL ', v_column_names);
END $$;

CREATE FUNCTION store_changed_periods(source source_description, unchanged_periods bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
DECLARE
    c_max_key_count constant integer := 200000;
    v_new_keys bigint[];
    v_duplicate_keys bigint[];
BEGIN
    INSERT INTO pg_temp.sqlmine_state_periods
    SELECT * FROM run_query(format($q$
        SELECT period, sum(row_count)::bigint, sum(fingerprint), array_remove(array_agg(key), NULL), min(key), max(key)
        FROM (SELECT period, %s AS key, count(*) AS row_count, sum(%s) AS fingerprint
              FROM pg_temp.sqlmine_changed_rows GROUP BY 1, 2) baskets
        GROUP BY period$q$, build_basket_key_sql(source), build_row_hash_sql(source)))
        AS periods (period bigint, row_count bigint, fingerprint numeric, basket_keys bigint[], min_key bigint, max_key bigint);

    -- A constant array gives the fastest membership test, but planning a long one uses much memory.
    v_new_keys := ARRAY(SELECT unnest(basket_keys) FROM pg_temp.sqlmine_state_periods
                        WHERE period <> ALL (unchanged_periods) LIMIT c_max_key_count);
    EXECUTE $q$
        SELECT ARRAY(SELECT key FROM (SELECT unnest(basket_keys) FROM pg_temp.sqlmine_state_periods
                                      WHERE numrange(min_key, max_key, '[]') && $2) stored_keys (key)
                     WHERE $1 IS NULL OR key = ANY ($1) GROUP BY key HAVING count(*) > 1 LIMIT 1000)$q$
    INTO v_duplicate_keys
    USING CASE WHEN cardinality(v_new_keys) < c_max_key_count THEN v_new_keys END,
          (SELECT range_agg(numrange(min_key, max_key, '[]')) FROM pg_temp.sqlmine_state_periods
           WHERE period <> ALL (unchanged_periods));
    IF v_duplicate_keys <> '{}' THEN
        PERFORM require_one_period_per_basket(source, v_duplicate_keys);
    END IF;
END $$;

-- The keys of two baskets may collide, so duplicate_keys are verified against the source.
CREATE FUNCTION require_one_period_per_basket(source source_description, duplicate_keys bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_basket text;
    v_periods text[];
BEGIN
    EXECUTE 'SELECT * FROM ' || read_as_caller(render_sql($q$
        SELECT concat_ws(', ', {{basket_columns}}), array_agg(DISTINCT coalesce(period_value::text, 'NULL') COLLATE "default")
        FROM pg_temp.sqlmine_period_rows WHERE {{basket_key}} = ANY ({{duplicate_keys:literal}})
        GROUP BY {{basket_columns}} HAVING count(DISTINCT period) > 1 ORDER BY {{basket_columns}} LIMIT 1$q$,
        jsonb_build_object('basket_columns', render_columns(source.basket, 'b{{index}}', ', '),
                           'basket_key', build_basket_key_sql(source), 'duplicate_keys', duplicate_keys::text)),
        'basket text, periods text[]')
    INTO v_basket, v_periods;
    IF v_basket IS NOT NULL THEN
        PERFORM raise_error('invalid source', format('basket %s spans the periods %s', v_basket, format_name_list(v_periods, 5)),
            'Each basket must belong to one period. Set period to a column that is constant per basket, such as the order date.');
    END IF;
END $$;

-- Reads the changed rows into the tasks' tid-lists, with each period as a separate group.
CREATE FUNCTION read_changed_rows(run run, unchanged_periods bigint[]) RETURNS execution_plan
LANGUAGE plpgsql SET default_statistics_target = 10 AS $$
DECLARE
    v_changed_rows_run run := run;
    v_options options := run.options;
BEGIN
    EXECUTE format('ANALYZE %s', get_work_table('changed_rows'));
    v_options.source := get_work_table('changed_rows');
    v_options.basket := '{' || nullif(render_columns((run.source).basket, 'b{{index}}', ','), '') || '}';
    v_options.item := 'item';
    v_options.label := CASE WHEN ((run.source).label).name IS NOT NULL THEN 'label' END;
    v_options.label_source := NULL;
    v_options.group_by := 'period';
    v_changed_rows_run.options := v_options;
    v_changed_rows_run.source := find_source_columns(v_options);
    v_changed_rows_run.source.period_fragment_count := (
        SELECT 1 + coalesce(max(row_count), 0) / CASE WHEN ((run.source).item).is_array THEN 40000 ELSE 400000 END
        FROM pg_temp.sqlmine_state_periods WHERE period <> ALL (unchanged_periods));
    v_changed_rows_run := read_tid_lists(v_changed_rows_run);
    PERFORM drop_work_relations('changed_rows');
    RETURN v_changed_rows_run.plan;
END $$;
