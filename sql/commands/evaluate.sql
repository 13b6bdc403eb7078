-- evaluate: measures a model's hit rate on a holdout set.

CREATE FUNCTION describe_evaluate() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"per_basket": 5}'::jsonb,
           '{model, item}'::text[], NULL::text[]
$$;

-- Divides the source at a time, and repeats the model's run on the earlier rows. Returns the new model, and a view of the others.
CREATE FUNCTION train_on_earlier_rows(options options, caller_path text, caller_schemas text[],
                                      OUT model regclass, OUT test_rows regclass, OUT output text)
LANGUAGE plpgsql AS $$
DECLARE
    c_time_column constant source_column := find_key_column(options.source, options.ordered_by);
    c_metadata constant jsonb := get_result_metadata(options.model);
    c_mining_options constant jsonb := get_result_options(options.model);
    c_name constant text := 'sqlmine_holdout_' || left(md5(gen_random_uuid()::text), 12);
    v_cut text;
BEGIN
    PERFORM require_option(
        c_metadata ->> 'routine' <> 'derive_rules' IS TRUE AND NOT c_mining_options ? 'withheld', 'model', options.model,
        'your own result of a run that read a source, because holdout_fraction repeats that run');
    EXECUTE 'SELECT * FROM ' || read_as_caller(format(
        'SELECT (percentile_disc(%s) WITHIN GROUP (ORDER BY %I))::text FROM %s',
        1 - options.holdout_fraction, c_time_column.name, options.source), 'cut text')
    INTO v_cut;
    PERFORM drop_workspace();
    PERFORM create_temporary_view(c_name || suffix, format('SELECT * FROM %s WHERE %I %s %L', options.source, c_time_column.name,
                                                           operator, v_cut))
    FROM (VALUES ('_training', '<='), ('_test', '>')) views (suffix, operator);
    PERFORM execute_run(c_metadata ->> 'routine', c_mining_options - '{period, label, label_source, label_key}'::text[]
        || jsonb_build_object('source', (c_name || '_training')::regclass::oid, 'output', c_name, 'basket', options.basket,
                              'item', options.item, 'sequence', options.sequence, 'ordered_by',
                              CASE WHEN options.sequence IS NOT NULL THEN options.ordered_by END),
        caller_path, caller_schemas);
    PERFORM drop_temporary_view(c_name || '_training');
    PERFORM emit_warning(format('the model was mined again from the rows up to %s, and tested on the later ones', v_cut));
    output := c_name;
    model := get_result_table_name(resolve_output(c_name, caller_schemas), c_metadata ->> 'kind');
    test_rows := c_name || '_test';
END $$;

CREATE FUNCTION evaluate_model(raw_options jsonb, caller_path text DEFAULT current_setting('search_path'),
                               caller_schemas text[] DEFAULT current_schemas(false))
RETURNS SETOF evaluation
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET work_mem FROM CURRENT
SET enable_parallel_hash = off SET extra_float_digits = 1 SET DateStyle = 'ISO' AS $$
DECLARE
    c_mining_options constant jsonb := coalesce(get_result_options((raw_options ->> 'model')::oid), '{}');
    c_is_sequential constant boolean := CASE WHEN raw_options ->> 'model' IS NOT NULL
                                             THEN is_sequence_model((raw_options ->> 'model')::oid) END;
    c_is_split constant boolean := raw_options ->> 'holdout_fraction' IS NOT NULL
        OR CASE WHEN c_is_sequential THEN raw_options ->> 'source' IS NULL ELSE raw_options ->> 'ordered_by' IS NOT NULL END;
    -- The mined source is a default only if it is split, because a model is too accurate on its own data.
    run run := create_run('evaluate', jsonb_strip_nulls(jsonb_build_object(
        'source', CASE WHEN c_is_split THEN c_mining_options -> 'source' END,
        'holdout_fraction', CASE WHEN c_is_split THEN 0.2 END, 'per_basket', CASE WHEN c_is_sequential THEN 1 END,
        'exclude', CASE WHEN c_is_sequential THEN c_mining_options -> 'exclude' END)
        || (SELECT jsonb_object_agg(name, c_mining_options -> name)
            FROM unnest('{basket, item, sequence, ordered_by, session_gap}'::text[]) name))
        || CASE WHEN is_prepared_table((raw_options ->> 'source')::oid) THEN '{"basket": null, "item": null}' ELSE '{}' END::jsonb
        || jsonb_strip_nulls(raw_options), caller_path);
    v_options options := run.options;
    v_output text;
BEGIN
    PERFORM require_option(v_options.source IS NOT NULL, 'source', v_options.source,
                           'rows that the model has not seen; or the mined rows, with holdout_fraction => 0.2 and ordered_by');
    PERFORM emit_warning('the model was mined from this source, so its hit rate is too high; '
                         'holdout_fraction => 0.2 with ordered_by tests it on later rows')
    WHERE NOT c_is_split AND v_options.source = (c_mining_options ->> 'source')::oid;
    IF NOT c_is_split AND NOT c_mining_options ? 'source' THEN
        RAISE NOTICE 'testing on all rows; if the model was mined from them, set holdout_fraction => 0.2 with ordered_by';
    END IF;
    PERFORM require_options(CASE WHEN c_is_sequential THEN '{sequence, ordered_by}' ELSE '{basket}' END::text[],
                            serialize_options(v_options));
    PERFORM warn_of_unknown_group(v_options.model, v_options.group_values);
    IF c_is_split THEN
        -- Prepared baskets have no time column.
        v_options.source := find_original_source(v_options.source);
        PERFORM require_option(v_options.source IS NOT NULL, 'source', (run.options).source,
                               'the file or the rows that were prepared, to be split by ordered_by');
        PERFORM require_options('{ordered_by}', serialize_options(v_options));
        SELECT * INTO v_options.model, v_options.source, v_output
        FROM train_on_earlier_rows(v_options, caller_path, caller_schemas);
    END IF;
    IF c_is_sequential THEN
        v_options.group_by := format_model_group_by(v_options.model);
        run.options := v_options;
        run := find_sequence_columns(run);
        RETURN QUERY SELECT * FROM evaluate_next_events(run.options, run.source);
    ELSIF c_mining_options ? 'target' THEN
        RETURN QUERY SELECT * FROM evaluate_target(v_options, find_source_columns(v_options), c_mining_options ->> 'target');
    ELSE
        RETURN QUERY SELECT * FROM evaluate_item_lists(v_options, find_model_source_columns(v_options));
    END IF;
    PERFORM drop_workspace();
    IF c_is_split THEN
        PERFORM drop_temporary_view(v_output || '_test'),
                execute_run('drop_run', jsonb_build_object('output', v_output), caller_path, caller_schemas);
    END IF;
END $$;
