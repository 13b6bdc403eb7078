-- Removes sqlmine. Result tables do not depend on it, so they are preserved. A user's view that calls a public routine makes
-- the removal fail, whereas CASCADE would silently drop the view.
DO $$
DECLARE
    v_routine regprocedure;
    v_dependent_objects text;
BEGIN
    PERFORM pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended('sqlmine install', 0));
    IF pg_catalog.to_regnamespace('sqlmine') IS NULL THEN
        RETURN;
    END IF;
    FOR v_routine IN SELECT oid FROM pg_catalog.pg_proc WHERE pronamespace = 'sqlmine'::regnamespace LOOP
        EXECUTE pg_catalog.format('DROP ROUTINE %s', v_routine);
    END LOOP;
    DROP VIEW IF EXISTS sqlmine.runs;
    DROP TABLE IF EXISTS sqlmine.run_log;
    -- In version 0.1.0 it was a table.
    EXECUTE format('DROP %s IF EXISTS sqlmine.migrations',
                   CASE (SELECT relkind FROM pg_class WHERE oid = to_regclass('sqlmine.migrations')) WHEN 'r' THEN 'TABLE'
                        ELSE 'VIEW' END);
    DROP SCHEMA IF EXISTS sqlmine_internal CASCADE;
    DROP SCHEMA sqlmine;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS v_dependent_objects = PG_EXCEPTION_DETAIL;
    RAISE 'sqlmine is in use: %', v_dependent_objects
    USING ERRCODE = 'SM007', HINT = 'Drop or alter the dependent objects first.';
END $$;
