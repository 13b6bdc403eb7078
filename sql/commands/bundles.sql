-- bundles: groups the rules of a stored result into product families, strongest first.

CREATE FUNCTION describe_bundles() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"top_k": 10}'::jsonb,
           '{}'::text[], NULL::text[]
$$;

CREATE FUNCTION find_bundles(rules regclass, raw_options jsonb, caller_path text DEFAULT current_setting('search_path'))
RETURNS SETOF bundle
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET work_mem FROM CURRENT AS $$
DECLARE
    run run := create_run('bundles', raw_options, caller_path);
    c_options constant options := run.options;
    c_metadata constant jsonb := get_result_metadata(rules);
    c_is_preselected constant boolean := selects_significant_rules(jsonb_populate_record(
        NULL::options, c_metadata -> 'options' || jsonb_build_object('routine', c_metadata -> 'routine')
                       || '{"source": null, "taxonomy": null, "label_source": null}')) IS TRUE;
    v_group_values text[];
    v_basket_count bigint;
BEGIN
    PERFORM require_basket_model(rules, '{rules}'), warn_of_unknown_group(rules, c_options.group_values);
    PERFORM require_option(c_options.rank_by <> 'value' OR 'value' = ANY (get_result_columns(rules)), 'rank_by',
                           c_options.rank_by, format('strength, unless %s is mined with the option value', rules));
    PERFORM require_option(c_options.customer IS NOT NULL OR 'customer_count' = ANY (get_result_columns(rules)), 'min_customers',
                           'set without customer'::text, 'used with customer, the column that identifies the customer')
    WHERE c_options.min_customers IS NOT NULL;
    IF c_options.value IS NOT NULL OR c_options.customer IS NOT NULL THEN
        run := resolve_mined_source(run, rules);
    END IF;
    PERFORM emit_warning(format('%s has no record of its basket sizes, so its bundles are not tested against chance; '
                                'mine it again to test them', rules))
    WHERE c_metadata ?| '{null_model, group_null_models}' IS NOT TRUE;

    FOR v_group_values, v_basket_count IN EXECUTE format(
        'SELECT nullif(%s, ''{}'') AS group_values, max(round(count / support))::bigint AS basket_count FROM %s rules '
        'GROUP BY 1 ORDER BY 2 DESC, 1',
        build_group_values_sql(find_model_group_columns(rules)), build_group_rows_sql(rules, c_options.group_values))
    LOOP
        RETURN QUERY SELECT * FROM list_group_bundles(
            run, rules, v_group_values,
            fit_null_model(coalesce(c_metadata -> 'null_model', c_metadata -> 'group_null_models' -> v_basket_count::text)),
            c_is_preselected);
    END LOOP;
END $$;
