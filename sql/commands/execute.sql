-- execute_run is the entry point of every public routine that has an output. It dispatches on the routine's name:
-- describe_<routine>() returns the descriptor, and run_<routine>(run) implements the routine.

CREATE FUNCTION get_descriptor(routine text) RETURNS routine_descriptor
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_descriptor text;
BEGIN
    EXECUTE format('SELECT sqlmine_internal.%I()::text', 'describe_' || routine) INTO v_descriptor;
    RETURN v_descriptor::routine_descriptor;
END $$;

CREATE FUNCTION create_run(routine text, raw_options jsonb, caller_path text) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    run run;
BEGIN
    PERFORM begin_run(caller_path);
    run.options := resolve_options(routine, get_descriptor(routine), inherit_prepared_options(routine, raw_options));
    RETURN run;
END $$;

-- Returns the DDL that subscribers need for the run's tables, or NULL. The run itself reports any error.
CREATE FUNCTION find_subscriber_ddl(run run) RETURNS text
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    v_ddl text;
BEGIN
    PERFORM set_config('sqlmine.dry_run', 'on', true);
    -- Without rows, a run with period would delete all of the stored state.
    IF find_relation(get_result_table_name(run.output, 'refresh')) IS NOT NULL THEN
        run.options.period := NULL;
    END IF;
    EXECUTE format('SELECT sqlmine_internal.%I($1)', 'run_' || (run.options).routine) USING run;
    v_ddl := get_setting('subscriber_ddl');
    RAISE transaction_rollback;
EXCEPTION WHEN OTHERS THEN
    RETURN v_ddl;
END $$;

-- The parameter defaults are evaluated under the caller's search_path, before the SET clause overrides it for the call.
-- For a routine that writes no table, returns its result as text.
CREATE FUNCTION execute_run(routine text, raw_options jsonb,
                            caller_path text DEFAULT current_setting('search_path'),
                            caller_schemas text[] DEFAULT current_schemas(false))
RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET jit = off
SET work_mem FROM CURRENT
SET hash_mem_multiplier = 2
-- A parallel hash table would need more shared memory than a container has by default.
SET enable_parallel_hash = off
-- Items are passed to the tasks as text, which may not round-trip under other output settings.
SET extra_float_digits = 1
SET DateStyle = 'ISO'
SET IntervalStyle = 'postgres'
-- The planner cannot estimate the kernels' cost, so the steps that benefit from parallel plans enable them explicitly.
SET parallel_setup_cost = 1e100
AS $$
DECLARE
    c_result_kinds constant text[] := (get_descriptor(routine)).result_kinds;
    c_settings constant jsonb := save_settings();
    run run := create_run(routine, raw_options, caller_path);
    v_result text;
BEGIN
    PERFORM require_writable_transaction(), require_lock_capacity();
    run.output := resolve_output((run.options).output, caller_schemas);
    run.output.run_uuid := gen_random_uuid();
    PERFORM set_work_schema((run.output).schema_name);
    IF c_result_kinds IS NOT NULL THEN
        PERFORM lock_and_validate_output(run.options, run.output, c_result_kinds),
                open_run_log(run.options, get_result_table_name(run.output, 'itemized'));
        -- refresh keeps its tables' columns, unless the source's types have changed. The final check covers that case.
        IF routine <> 'refresh' AND NOT is_private_output(run.output) AND has_unready_subscribers() THEN
            PERFORM require_ready_subscribers(find_subscriber_ddl(run));
        END IF;
    END IF;

    EXECUTE format('SELECT sqlmine_internal.%I($1)::text', 'run_' || routine) INTO v_result USING run;

    PERFORM require_ready_subscribers(), drop_workspace(), restore_settings(c_settings), close_run_log();
    RETURN v_result;
END $$;
