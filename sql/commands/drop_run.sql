-- drop_run: drops an output's result tables, and deletes its rows from the run log.

CREATE FUNCTION describe_drop_run() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{}'::jsonb,
           '{output}'::text[], NULL::text[]
$$;

CREATE FUNCTION run_drop_run(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_dropped_count integer;
BEGIN
    PERFORM lock_output(run.output);
    v_dropped_count := drop_results(run.options, run.output, ARRAY['itemized'] || ARRAY(
        SELECT substr(relname, length((run.output).name) + 2) FROM pg_class
        WHERE relnamespace = quote_ident((run.output).schema_name)::regnamespace AND relname ^@ ((run.output).name || '_')
          AND relkind = 'r' AND relname <> ((run.output).name || '_loaded')::name));
    DELETE FROM sqlmine.run_log WHERE owner = current_user AND output = get_result_table_name(run.output, 'itemized');
    IF v_dropped_count = 0 AND NOT FOUND THEN
        PERFORM raise_error('unusable result', format('there is no run with the output %s', (run.options).output),
                            'sqlmine.runs lists your runs.');
    END IF;
    RAISE NOTICE 'dropped % tables', v_dropped_count;
END $$;
