-- Runs first in the install transaction. Migrations follow, then the routines.
DO $$
BEGIN
    IF pg_catalog.current_setting('server_version_num')::integer < 150000 THEN
        RAISE 'sqlmine needs PostgreSQL 15 or later, but server_version is %', pg_catalog.current_setting('server_version');
    END IF;
    PERFORM pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended('sqlmine install', 0));
    -- Citus propagates routines to its workers only in sequential mode, with one connection per worker.
    IF EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus') THEN
        PERFORM pg_catalog.set_config('citus.multi_shard_modify_mode', 'sequential', true);
    END IF;
END $$;

-- An event trigger may use unqualified names. If there is one, the installer's schemas follow sqlmine's.
DO $$
BEGIN
    PERFORM pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ', 'sqlmine_internal, pg_catalog', (
        SELECT nullif(pg_catalog.current_setting('search_path'), '')
        FROM pg_catalog.pg_event_trigger JOIN pg_catalog.pg_proc ON pg_proc.oid = evtfoid
        WHERE evtenabled <> 'D' AND pronamespace <> 'pg_catalog'::pg_catalog.regnamespace LIMIT 1), 'pg_temp'), true);
END $$;
SET LOCAL client_min_messages = error;
-- Routine bodies reference routines that are created later, and work tables that exist only during a run.
SET LOCAL check_function_bodies = off;

-- The applied migrations are a view, which logical replication skips. In version 0.1.0 they were a table.
DO $$
DECLARE
    v_names text[] := '{}';
BEGIN
    IF to_regclass('sqlmine.migrations') IS NULL THEN
        CREATE SCHEMA IF NOT EXISTS sqlmine;
        GRANT USAGE ON SCHEMA sqlmine TO PUBLIC;
    ELSE
        v_names := ARRAY(SELECT name FROM sqlmine.migrations);
    END IF;
    IF (SELECT relkind FROM pg_class WHERE oid = to_regclass('sqlmine.migrations')) = 'r' THEN
        DROP TABLE sqlmine.migrations;
    END IF;
    EXECUTE format('CREATE OR REPLACE VIEW sqlmine.migrations AS SELECT unnest(%L::text[]) AS name', v_names);
    GRANT SELECT ON sqlmine.migrations TO PUBLIC;
END $$;

DROP SCHEMA IF EXISTS sqlmine_internal CASCADE;
CREATE SCHEMA sqlmine_internal;
GRANT USAGE ON SCHEMA sqlmine_internal TO PUBLIC;

-- Public routines are replaced in place, which preserves dependent views and grants. Each gets the comment 'stale' here, and
-- end.sql drops those whose comment the install has not overwritten.
DO $$
DECLARE
    v_routine regprocedure;
BEGIN
    FOR v_routine IN SELECT oid FROM pg_proc WHERE pronamespace = 'sqlmine'::regnamespace LOOP
        EXECUTE format('COMMENT ON ROUTINE %s IS %L', v_routine, 'stale');
    END LOOP;
END $$;

-- Comments on the most recently created or replaced overload of the routine.
CREATE PROCEDURE comment_on_routine(routine text, description text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COMMENT ON ROUTINE %s IS %L',
                   (SELECT oid::regprocedure FROM pg_proc WHERE pronamespace = 'sqlmine'::regnamespace AND proname = routine
                    ORDER BY age(xmin) LIMIT 1),
                   description);
END $$;
