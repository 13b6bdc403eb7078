-- Runs the DDL statements of a run, and refuses those that PostgreSQL would fail with an obscure error.

CREATE FUNCTION require_writable_transaction() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = CASE WHEN pg_catalog.pg_is_in_recovery() THEN 'this call creates tables, which a standby cannot do'
                           ELSE 'this call creates tables, which a read-only transaction cannot do' END,
            HINT = 'Use a read-write transaction on the primary, or export the rows and mine that file: '
                   'psql DSN --csv -c "SELECT ..." | sqlmine rules -';
    END IF;
END $$;

-- The locks on a run's work tables last until the transaction ends, and all sessions share the lock table. It overflows at
-- about twice its nominal size.
CREATE FUNCTION require_lock_capacity() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_run_count constant integer := get_numeric_setting('transaction_run_count', 0);
BEGIN
    PERFORM set_config('sqlmine.transaction_run_count', (c_run_count + 1)::text, true);
    IF c_run_count > 0 AND c_run_count % 5 = 0 THEN
        IF (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid())
           > 1.5 * current_setting('max_locks_per_transaction')::integer * current_setting('max_connections')::integer THEN
            RAISE program_limit_exceeded USING
                MESSAGE = format('the %s runs of this transaction have filled the server''s lock table', c_run_count),
                HINT = 'Commit between runs, mine the groups in one run with group_by, or raise max_locks_per_transaction.';
        END IF;
    END IF;
END $$;

-- Returns the statement's row count. An event trigger may use unqualified names, so if there is one, the caller's schemas follow
-- sqlmine's in the search_path. The driver calls this function under its own search_path, which then stays.
CREATE FUNCTION execute_ddl(statement text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    c_search_path constant text := pg_catalog.current_setting('search_path');
    v_has_triggers boolean := false;
    v_row_count bigint;
BEGIN
    PERFORM sqlmine_internal.require_writable_transaction();
    IF pg_catalog.texteq(c_search_path, 'pg_catalog, sqlmine_internal, pg_temp') THEN
        v_has_triggers := EXISTS (SELECT FROM pg_event_trigger JOIN pg_proc ON pg_proc.oid = evtfoid
                                  WHERE evtenabled <> 'D' AND pronamespace <> 'pg_catalog'::regnamespace);
    END IF;
    IF v_has_triggers THEN
        PERFORM set_config('search_path', format('pg_catalog, sqlmine_internal, %s, pg_temp',
                                                 coalesce(get_setting('caller_path'), '"$user", public')), true);
    END IF;
    EXECUTE statement;
    GET DIAGNOSTICS v_row_count = ROW_COUNT;
    IF v_has_triggers THEN
        PERFORM pg_catalog.set_config('search_path', c_search_path, true);
    END IF;
    RETURN v_row_count;
END $$;
