-- The context of the current run, which every layer needs. It is stored in transaction-local settings, not passed in parameters.

-- The caller must have a SET clause for work_mem, which limits the change to its own call.
CREATE FUNCTION begin_run(caller_path text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('sqlmine.caller_path', caller_path, true),
            set_config('sqlmine.run_start', clock_timestamp()::text, true),
            set_config('sqlmine.run_id', '', true),
            set_config('work_mem', coalesce(get_setting('work_mem'), '128MB'), true);
END $$;

-- The memory of a run, as a multiple of the default.
CREATE FUNCTION get_memory_ratio() RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT least(1, pg_size_bytes(current_setting('work_mem')) / (128 * 1024 * 1024)::float8)
$$;

-- A dry run reads no rows, changes no existing result table, and is rolled back. It determines the result tables' columns.
CREATE FUNCTION is_dry_run() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT get_setting('dry_run') IS NOT NULL
$$;

CREATE FUNCTION omit_rows_in_dry_run(query text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN is_dry_run() THEN format('SELECT * FROM (%s) omitted_rows WHERE false', query) ELSE query END
$$;

CREATE FUNCTION get_caller_path() RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT current_setting('sqlmine.caller_path')
$$;

CREATE FUNCTION get_run_seconds() RETURNS numeric
LANGUAGE sql AS $$
    SELECT get_seconds_since(current_setting('sqlmine.run_start')::timestamptz)
$$;

-- Constant within a run, and different in the next, so that a retry does not repeat a hash collision.
CREATE FUNCTION get_run_seed() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT (hashtext(current_setting('sqlmine.run_start')) & 2147483647)::bigint
$$;

CREATE FUNCTION set_work_schema(schema_name text) RETURNS void
LANGUAGE sql AS $$
    SELECT set_config('sqlmine.work_schema', coalesce(schema_name, ''), true)
$$;

CREATE FUNCTION get_work_schema() RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT current_setting('sqlmine.work_schema')
$$;
