-- On one node, divides the scan of a table among the tasks. Each scans a range of blocks, and passes every row to its task.

-- Otherwise each task scans all rows and skips those of the others, which costs less than the exchange if there are few tasks.
CREATE FUNCTION should_split_scan(plan execution_plan, row_count double precision) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT plan.is_parallel AND (cardinality(plan.task_ids) - 9) * row_count >= get_numeric_setting('min_split_scan_cost', 1e7)
$$;

-- Returns a task query with task_id and the columns of build_source_rows_sql. Rows travel as one array per column.
CREATE FUNCTION exchange_source_rows(source source_description, plan execution_plan) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_task_count constant integer := cardinality(plan.task_ids);
    c_row_columns constant source_column[] := list_source_row_columns(source);
    c_columns constant text := 'task_id integer' || render_columns(c_row_columns, ', {{name}} {{type}}[] {{fast_collation}}');
    c_block_count constant bigint := pg_relation_size(source.relation) / current_setting('block_size')::integer;
    -- A chunk of at most 4,096 blocks bounds the size of the arrays.
    c_chunk_count constant integer := c_task_count * (1 + c_block_count / 4096 / c_task_count);
    c_chunk_size constant bigint := 1 + c_block_count / c_chunk_count;
BEGIN
    PERFORM create_task_table(plan, 'staged_rows', c_columns);
    -- The last chunk has no upper bound, because the table may grow before the statement starts.
    PERFORM fill_task_table(plan, 'staged_rows', c_columns, render_sql($q$
        SELECT batches.*
        FROM generate_series(0, {{chunk_count}} - 1) AS "sqlmine chunk", LATERAL (
            SELECT COALESCE({{hash}}, 0) % {{task_count}} {{aggregates}}
            FROM ({{source_rows}}
                  WHERE ctid >= format('(%s,0)', "sqlmine chunk"::bigint * {{chunk_size}})::tid
                    AND ctid < format('(%s,0)', CASE "sqlmine chunk" WHEN {{chunk_count}} - 1 THEN 4294967295
                                                ELSE ("sqlmine chunk"::bigint + 1) * {{chunk_size}} END)::tid) source_rows
            GROUP BY 1) batches
        WHERE sqlmine_internal.is_in_task("sqlmine chunk" % {{task_count}}, $1)$q$, jsonb_build_object(
        'chunk_count', c_chunk_count, 'chunk_size', c_chunk_size, 'task_count', c_task_count,
        'hash', build_basket_hash_sql(source), 'source_rows', build_source_rows_sql(source),
        'aggregates', render_columns(c_row_columns, ', array_agg({{name}})'))));
    PERFORM log_plan('{"split_scan": true}');
    RETURN format('SELECT task_id %s FROM pg_temp.sqlmine_staged_rows WHERE %s',
                  render_columns(c_row_columns, ', unnest({{name}}) AS {{name}}'), build_task_filter(plan, 'task_id'));
END $$;
