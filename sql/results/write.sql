-- Writes a query's rows to a result table.

-- Creates the table or replaces its rows, and returns the row count. A table whose columns change is created again, in the
-- documented column order, unless it is customized. The same applies to a state table, whose old rows no reader needs.
CREATE FUNCTION write_table(run run, kind text, query text, is_parallel boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    c_table_name constant text := get_result_table_name(run.output, kind);
    v_table regclass := find_relation(c_table_name);
    v_new_rows regclass;
    v_columns text[];
    v_managed_columns text[];
    v_comments jsonb := '{}'::jsonb;
    v_row_count bigint;
BEGIN
    IF v_table IS NOT NULL THEN
        -- The name may have been reassigned to another table since lock_and_validate_output.
        PERFORM require_managed_table(v_table, kind);
        EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', c_table_name);
        v_table := c_table_name;
        PERFORM require_managed_table(v_table, kind), create_work_view('new_columns', query);
        v_new_rows := get_work_table('new_columns');
        PERFORM record_subscriber_ddl(v_table, v_new_rows);
        IF is_dry_run() THEN
            RETURN 0;
        END IF;
        v_columns := get_column_names(v_new_rows);
        v_managed_columns := get_managed_columns(v_table, kind, v_columns);
        IF kind <> ALL (list_state_kinds()) AND has_same_columns(v_table, v_managed_columns, v_new_rows)
           OR is_customized_table(v_table, v_managed_columns) THEN
            v_row_count := replace_rows(v_table, v_managed_columns, v_new_rows, get_caller_path(), CASE
                WHEN is_parallel THEN format('SELECT * FROM run_typed_query(NULL::%s, %L)', v_new_rows, query) ELSE query END);
            PERFORM write_comments(v_table, kind, v_columns, get_comments(v_table)) WHERE NOT v_columns <@ v_managed_columns;
        ELSE
            v_comments := get_comments(v_table);
            PERFORM execute_ddl(format('DROP TABLE %s', v_table));
        END IF;
        PERFORM drop_work_relations('new_columns', 'new_rows');
    END IF;

    IF v_row_count IS NULL THEN
        -- An unlogged table is not replicated, and a private output does not outlive a crash anyway.
        v_row_count := execute_ddl(format(
            'CREATE %s TABLE %s AS %s',
            CASE WHEN is_private_output(run.output) AND EXISTS (TABLE pg_publication) THEN 'UNLOGGED' END,
            c_table_name, query));
        v_table := c_table_name;
        v_columns := get_column_names(v_table);
        PERFORM write_comments(v_table, kind, v_columns, v_comments), ensure_replica_identity(v_table),
                record_subscriber_ddl(v_table, v_table);
    END IF;
    PERFORM write_result_metadata(v_table, kind, build_result_metadata(run) || jsonb_build_object('columns', v_columns));
    RETURN v_row_count;
END $$;

-- Deletes the rows of an earlier run's table, which are inconsistent with the tables that this run has just replaced.
CREATE FUNCTION empty_stale_result(run run, kind text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_table constant regclass := find_relation(get_result_table_name(run.output, kind));
    v_has_rows boolean;
BEGIN
    IF NOT (run.options).replace OR NOT is_managed_table(c_table, kind) OR c_table = (run.options).source THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT EXISTS (TABLE %s)', c_table) INTO v_has_rows;
    PERFORM create_temporary_table('no_rows', format('AS SELECT %s FROM %s LIMIT 0',
                                                     quote_identifiers(get_managed_columns(c_table, kind, '{}')), c_table));
    PERFORM write_table(run, kind, 'TABLE pg_temp.sqlmine_no_rows');
    IF v_has_rows THEN
        RAISE NOTICE 'emptied %, which was derived from the result that this run replaced', c_table;
    END IF;
END $$;

-- A result row's group columns, from a row of pg_temp.sqlmine_groups aliased as g.
CREATE FUNCTION build_group_columns_sql(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT render_columns(source.group_by, 'g.g{{index}} {{collation}} AS {{name:identifier}}, ')
$$;

CREATE FUNCTION build_empty_query(columns text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'SELECT * FROM json_to_recordset(''[]'') AS no_rows (' || columns || ')';

CREATE FUNCTION log_result_table(output output_target, kind text, row_count bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_table_name constant text := get_result_table_name(output, kind);
BEGIN
    PERFORM update_run_log(jsonb_build_object('tables', jsonb_build_object(kind, jsonb_build_object(
        'name', c_table_name, 'oid', c_table_name::regclass::oid::bigint, 'rows', row_count, 'run', output.run_uuid))));
    PERFORM log_stage('write ' || kind, format('wrote %s rows to %s', format_count(row_count), c_table_name));
END $$;

-- Writes and logs a result table, and returns its row count. It stops one row past max_results, which the caller must check.
CREATE FUNCTION write_result(run run, kind text, query text, is_parallel boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql SET enable_mergejoin = off AS $$
DECLARE
    c_max_results constant bigint := (run.options).max_results;
    c_row_count constant bigint :=
        write_table(run, kind, format('SELECT * FROM (%s) result LIMIT %s', query, c_max_results + 1), is_parallel);
BEGIN
    PERFORM log_result_table(run.output, kind, c_row_count) WHERE c_row_count <= c_max_results;
    RETURN c_row_count;
END $$;

-- Like write_result, but fails if the row count exceeds max_results. If counting the rows costs as much as computing them,
-- pass max_rows_query, which returns an upper bound.
CREATE FUNCTION publish_result(run run, kind text, query text, max_rows_query text DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET enable_mergejoin = off AS $$
DECLARE
    v_row_count bigint := write_result(run, kind, query);
BEGIN
    IF v_row_count > (run.options).max_results THEN
        EXECUTE coalesce(max_rows_query, format('SELECT count(*) FROM (%s) result', query)) INTO v_row_count;
        PERFORM raise_result_limit_error(
            run.options, kind,
            'Use more restrictive options, or raise max_results.' || format_suggestions(format_max_results_option(v_row_count)));
    END IF;
    RETURN v_row_count;
END $$;
