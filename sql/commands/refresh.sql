-- refresh: repeats an output's prepare_baskets, the run that stored its incremental state, and any derive_rules after that.

CREATE FUNCTION describe_refresh() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{}'::jsonb,
           '{output}'::text[], '{}'::text[]
$$;

CREATE FUNCTION refresh_prepared_baskets(run run, prepared_table regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant jsonb := get_result_options(prepared_table);
BEGIN
    PERFORM raise_error('invalid source',
                        format('%s was prepared from a file, a query or a table that no longer exists', prepared_table),
                        'Call prepare_baskets again with replace, and with the current source.')
    WHERE c_options -> 'source' IS NULL;
    run.options := resolve_options('prepare_baskets', describe_prepare_baskets(),
                                   c_options || jsonb_build_object('output', (run.options).output, 'replace', true));
    PERFORM lock_and_validate_output(run.options, run.output, '{prepared}'), log_options(run.options);
    PERFORM run_prepare_baskets(run);
    PERFORM drop_workspace();
END $$;

CREATE FUNCTION run_refresh(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_derive_options options;
    c_prepared_table constant regclass := find_relation(get_result_table_name(run.output, 'prepared'));
BEGIN
    IF is_prepared_table(c_prepared_table) THEN
        PERFORM refresh_prepared_baskets(run, c_prepared_table);
        IF find_relation(get_result_table_name(run.output, 'refresh')) IS NULL THEN
            RETURN;
        END IF;
    END IF;
    v_derive_options := load_derive_options(run.options, run.output);
    run.options := load_mining_options(run.options, run.output);
    PERFORM lock_and_validate_output(run.options, run.output, (get_descriptor((run.options).routine)).result_kinds),
            log_options(run.options);
    IF v_derive_options.routine IS NULL AND (run.options).routine = 'mine_rules' THEN
        PERFORM run_mine_rules(run);
    ELSE
        PERFORM mine_and_publish_itemsets(run);
    END IF;
    IF v_derive_options.routine IS NOT NULL THEN
        PERFORM drop_workspace();
        run.options := v_derive_options;
        PERFORM run_derive_rules(run);
    END IF;
END $$;
