-- Runs queries under the caller's search_path, on which functions in a user's views and policies may depend. A view's names are
-- bound at creation, so each query becomes a view under sqlmine's search_path, and is read under the caller's.

CREATE FUNCTION query_as_caller(query text) RETURNS SETOF record
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET parallel_setup_cost = 100 SET parallel_tuple_cost = 0 SET enable_nestloop = on AS $$
BEGIN
    PERFORM set_config('search_path', get_caller_path(), true);
    RETURN QUERY EXECUTE query;
END $$;

-- A FROM item with the rows of query, which is planned separately from any local table that they are joined to.
-- It reads the work view source_query, which the next call replaces.
CREATE FUNCTION read_as_caller(query text, columns text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    -- A read-only transaction cannot create the view, and runs the query under sqlmine's search_path.
    IF current_setting('transaction_read_only')::boolean THEN
        RETURN format('sqlmine_internal.run_query(%L) AS source_rows (%s)', query, columns);
    END IF;
    PERFORM create_work_view('source_query', omit_rows_in_dry_run(query));
    RETURN format('sqlmine_internal.query_as_caller(''TABLE pg_temp.sqlmine_source_query'') AS source_rows (%s)', columns);
END $$;

CREATE FUNCTION insert_as_caller(plan execution_plan, name text, query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM read_as_caller(query, NULL);
    PERFORM execute_as_caller(plan, format('INSERT INTO %s TABLE pg_temp.sqlmine_source_query', get_work_table(name)));
    PERFORM drop_work_relations('source_query');
END $$;

-- Creates a work table on this node, and inserts the rows of query.
CREATE FUNCTION copy_as_caller(name text, columns text, query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_shared_table(name, columns);
    PERFORM insert_as_caller(NULL::execution_plan, name, query);
END $$;

-- A user's triggers may rely on the caller's search_path. Returns the statement's row count.
CREATE FUNCTION execute_with_search_path(caller_path text, statement text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
DECLARE
    v_row_count bigint;
BEGIN
    PERFORM set_config('search_path', caller_path, true);
    EXECUTE statement;
    GET DIAGNOSTICS v_row_count = ROW_COUNT;
    RETURN v_row_count;
END $$;
