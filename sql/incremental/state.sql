-- The refresh state of a run that sets period: four tables in the schema of its results, which use no sqlmine type.
-- During a run, each is accessed through a view named pg_temp.sqlmine_state_<kind>.

CREATE FUNCTION get_period_partition_columns(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'period bigint, ' || get_stored_partition_columns(format_work_type(source.item, is_array => true))
$$;

CREATE FUNCTION drop_state(options options, output output_target) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM drop_results(options, output, list_state_kinds())
    WHERE find_relation(get_result_table_name(output, 'refresh')) IS NOT NULL;
END $$;

-- Everything that the stored partitions depend on, except the source's rows. The first field is the format version.
CREATE FUNCTION compute_state_signature(options options, source source_description) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_taxonomy_hash text;
BEGIN
    IF options.taxonomy IS NOT NULL THEN
        v_taxonomy_hash := (SELECT sum(hashtextextended(t::text, 0)) FROM pg_temp.sqlmine_taxonomy t);
    END IF;
    RETURN concat_ws(' ', 4, render_columns(source.basket || source.item, '{{type}} {{fast_collation}}', ' '), v_taxonomy_hash);
END $$;

-- A restore may omit rows, and a user may delete some. To detect that, each run stores the row count of each state table.
CREATE FUNCTION build_state_sizes_sql(output output_target) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('ARRAY[%s]', string_agg(format('(SELECT count(*) FROM %s)', get_result_table_name(output, kind)), ', '))
    FROM unnest(list_state_kinds()) kind
$$;

CREATE FUNCTION close_state(output output_target) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('UPDATE %s SET sizes = %s WHERE true', get_result_table_name(output, 'refresh'),
                   build_state_sizes_sql(output));
END $$;

-- A refresh reuses the stored state if its signature and row counts still match. Any other run creates a new state.
CREATE FUNCTION open_state(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_item_array_type constant text := format_work_type((run.source).item, is_array => true);
    v_is_reusable boolean := (run.options).is_refresh AND (
        SELECT bool_and(is_managed_table(find_relation(get_result_table_name(run.output, kind)), kind))
        FROM unnest(list_state_kinds()) kind);
    v_kind text;
    v_columns text;
    v_table regclass;
BEGIN
    IF v_is_reusable THEN
        EXECUTE format('SELECT signature = $1 FROM %s', get_result_table_name(run.output, 'refresh'))
        INTO v_is_reusable USING compute_state_signature(run.options, run.source);
    END IF;
    IF v_is_reusable THEN
        EXECUTE format('SELECT sizes = %s FROM %s',
                       build_state_sizes_sql(run.output), get_result_table_name(run.output, 'refresh'))
        INTO v_is_reusable;
    END IF;
    FOR v_kind, v_columns IN
        SELECT * FROM unnest(list_state_kinds(), ARRAY[
            render_sql('routine text, options jsonb, signature text, sizes bigint[], dictionary {{items}}, '
                       'infrequent_item_ids integer[], min_count bigint, derive_options jsonb, must_contain {{items}}, '
                       'exclude {{items}}, antecedent_in {{items}}, consequent_in {{items}}, derive_antecedent_in {{items}}, '
                       'derive_consequent_in {{items}}',
                       jsonb_build_object('items', c_item_array_type)),
            'period bigint, row_count bigint, fingerprint numeric, basket_keys bigint[], min_key bigint, max_key bigint',
            get_period_partition_columns(run.source),
            'prefix integer[], extensions integer[], counts integer[], frequent_item_ids integer[], frequent_counts integer[]'])
    LOOP
        IF v_is_reusable IS NOT TRUE THEN
            PERFORM write_table(run, v_kind, build_empty_query(v_columns));
        END IF;
        v_table := get_result_table_name(run.output, v_kind);
        PERFORM disable_compression(v_table), ensure_replica_identity(v_table),
                create_work_view('state_' || v_kind,
                                 format('SELECT %s FROM %s', quote_identifiers(get_result_columns(v_table)), v_table));
    END LOOP;
    IF v_is_reusable IS NOT TRUE THEN
        INSERT INTO pg_temp.sqlmine_state_refresh (routine, signature)
        VALUES ((run.options).routine, compute_state_signature(run.options, run.source));
        PERFORM save_options(run, 'options', '');
    END IF;
END $$;

-- Stores the run's options in a JSON column of the refresh table. Item lists are also stored in columns of the item type,
-- whose names start with column_prefix, because their text may parse to different values under other session settings.
CREATE FUNCTION save_options(run run, column_name text, column_prefix text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_table constant regclass := get_result_table_name(run.output, 'refresh');
    c_options constant jsonb := serialize_options(run.options);
BEGIN
    PERFORM ensure_replica_identity(c_table);
    EXECUTE format('UPDATE %s SET %I = $1 %s WHERE true', c_table, column_name, (
        SELECT string_agg(format(', %I = %s', c.name, coalesce(build_item_array_sql(run.source, items), 'NULL')), '')
        FROM unnest('{must_contain, exclude, antecedent_in, consequent_in}'::text[]) option
        LEFT JOIN list_item_options(run.options) USING (option) JOIN list_columns(c_table) c ON c.name = column_prefix || option))
    USING c_options;
END $$;

-- The inverse of save_options. Format 3 has no typed columns. The options were validated before they were stored.
CREATE FUNCTION load_options(refresh_table regclass, column_name text, column_prefix text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_options jsonb;
BEGIN
    EXECUTE format('SELECT %I || jsonb_build_object(%s) FROM %s', column_name, (
        SELECT string_agg(format('%L, %I::text[]', option, c.name), ', ')
        FROM unnest('{must_contain, exclude, antecedent_in, consequent_in}'::text[]) option
        JOIN list_columns(refresh_table) c ON c.name = column_prefix || option), refresh_table)
    INTO v_options;
    RETURN jsonb_strip_nulls(v_options);
END $$;

-- The options of the run that a refresh repeats.
CREATE FUNCTION load_mining_options(options options, output output_target) RETURNS options
LANGUAGE plpgsql AS $$
DECLARE
    c_table constant regclass := find_relation(get_result_table_name(output, 'refresh'));
    v_routine text;
    v_options jsonb;
BEGIN
    IF get_declared_kind(c_table) = 'refresh' THEN
        PERFORM require_managed_table(c_table, 'refresh');
        EXECUTE format('SELECT routine FROM %s', c_table) INTO v_routine;
        v_options := load_options(c_table, 'options', '');
    END IF;
    IF v_options IS NULL OR v_routine NOT IN ('mine_itemsets', 'mine_rules') THEN
        PERFORM raise_error('unusable result', format('output %s has no stored refresh state', options.output),
                            'Only prepared baskets, and itemsets or rules that were mined from a table with period and without '
                            'group_by, can be refreshed. Repeat any other run with replace.');
    END IF;
    PERFORM raise_error('invalid source',
                        format('output %s was mined from the %s %s, which no longer exists', options.output, key, value),
                        format('Mine it again with replace, and with %s set to the relation''s current name.', key))
    FROM jsonb_each_text(v_options)
    WHERE CASE WHEN key IN ('source', 'taxonomy', 'label_source') THEN find_relation(value) IS NULL END;
    RETURN build_refresh_options(v_routine, v_options, options.output);
END $$;

-- The options of the derive_rules that a refresh repeats, or NULL.
CREATE FUNCTION load_derive_options(options options, output output_target) RETURNS options
LANGUAGE sql AS $$
    SELECT build_refresh_options('derive_rules', load_options(refresh_table, 'derive_options', 'derive_'), options.output)
    FROM find_relation(get_result_table_name(output, 'refresh')) refresh_table WHERE is_managed_table(refresh_table, 'refresh')
$$;

CREATE FUNCTION build_refresh_options(routine text, stored_options jsonb, output text) RETURNS options
LANGUAGE sql STABLE STRICT AS $$
    SELECT jsonb_populate_record(NULL::options, stored_options || jsonb_build_object(
        'routine', routine, 'output', output, 'replace', true, 'is_refresh', true))
$$;

-- Stores the options of derive_rules, so that a refresh derives the rules with them.
CREATE FUNCTION save_derive_options(run run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM save_options(run, 'derive_options', 'derive_')
    WHERE is_managed_table(find_relation(get_result_table_name(run.output, 'refresh')), 'refresh');
END $$;
