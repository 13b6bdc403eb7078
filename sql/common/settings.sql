-- Reads the settings sqlmine.<name>, which docs/architecture.md lists. They affect how a run executes, never its result.
-- Citus workers see only those that are set for the database or the role.

CREATE FUNCTION get_setting(name text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(current_setting('sqlmine.' || name, true), '');

CREATE FUNCTION get_numeric_setting(name text, default_value numeric) RETURNS numeric
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(get_setting(name)::numeric, default_value);

-- If trace_delay is set, emits a notice with the event, port, backend PID and time, then sleeps for trace_delay seconds.
CREATE FUNCTION trace_event(event text) RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF get_setting('trace_delay') IS NOT NULL THEN
        RAISE NOTICE 'trace % % % %', event, current_setting('port'), pg_backend_pid(), extract(epoch FROM clock_timestamp());
        PERFORM pg_sleep(get_setting('trace_delay')::float8);
    END IF;
END $$;
