-- Task tables, and the data movement between tasks and the coordinator.

-- Creates a table that the run's tasks read. If they all run in this process it is temporary, which is faster to create.
CREATE FUNCTION create_work_table(plan execution_plan, name text, columns text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF plan.is_parallel OR plan.on_citus THEN
        PERFORM create_shared_table(name, columns);
    ELSE
        PERFORM create_temporary_table(name, format('(%s)', columns));
        PERFORM disable_compression(get_work_table(name)::regclass);
    END IF;
END $$;

-- Creates a work table that is distributed by task_id. On Citus, the run's first such table determines plan.task_ids.
CREATE FUNCTION create_task_table(plan execution_plan, name text, columns text) RETURNS execution_plan
LANGUAGE plpgsql AS $$
DECLARE
    v_table text;
BEGIN
    PERFORM create_work_table(plan, name, columns);
    v_table := get_work_table(name);
    IF NOT plan.on_citus THEN
        RETURN plan;
    ELSIF plan.colocation_table IS NOT NULL THEN
        EXECUTE $q$SELECT create_distributed_table($1::regclass, 'task_id', colocate_with => $2)$q$
        USING v_table, plan.colocation_table;
        RETURN plan;
    END IF;

    PERFORM configure_citus();
    plan.colocation_table := v_table;
    -- Joining the default co-location group would block other runs.
    EXECUTE $q$SELECT create_distributed_table($1::regclass, 'task_id', colocate_with => 'none', shard_count => $2)$q$
    USING v_table, cardinality(plan.task_ids);
    EXECUTE $q$SELECT array_agg(task_id ORDER BY shard_id) FROM (
                   SELECT get_shard_id_for_distribution_column($1::regclass, candidate_id) AS shard_id,
                          min(candidate_id) AS task_id
                   FROM generate_series(0, 30 * $2) candidate_id GROUP BY 1) shard_tasks$q$
    INTO plan.task_ids USING v_table, cardinality(plan.task_ids);
    RETURN plan;
END $$;

-- Inserts a task query's rows into target, which is a table name with an optional column list. Returns the row count.
CREATE FUNCTION insert_task_rows(plan execution_plan, target text, columns text, query text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    v_row_count bigint;
BEGIN
    -- Preparation is a single pass, so it needs more rows than mining does to amortize the start of a process.
    plan.is_parallel := plan.is_parallel AND should_parallelize(plan.row_count / 3);
    query := build_task_query(plan, query, columns);
    IF plan.is_parallel AND NOT plan.on_citus THEN
        query := format('SELECT * FROM sqlmine_internal.run_query(%L) AS task_rows (%s)', query, columns);
    END IF;
    EXECUTE format('INSERT INTO %s %s', target, query) USING NULL::integer;
    GET DIAGNOSTICS v_row_count = ROW_COUNT;
    RETURN v_row_count;
END $$;

CREATE FUNCTION fill_task_table(plan execution_plan, name text, columns text, query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM insert_task_rows(plan, get_work_table(name), columns, query);
END $$;

-- On Citus, distributes an empty result table with one shard for each task, unless it is already distributed.
CREATE FUNCTION distribute_result_table(plan execution_plan, relation regclass, column_name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF plan.on_citus AND get_distribution_column(plan, relation) IS NULL THEN
        EXECUTE $q$SELECT create_distributed_table($1, $2, colocate_with => 'none', shard_count => $3)$q$
        USING relation, column_name, cardinality(plan.task_ids);
    END IF;
END $$;

-- A FROM item with the rows of a small coordinator query, for a task query that fills a table. After a join to a local table,
-- Citus would repartition the new rows, although their task_id does not change.
CREATE FUNCTION broadcast_rows(plan execution_plan, query text, columns source_column[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_values_sql text;
BEGIN
    IF plan.on_citus THEN
        EXECUTE format($q$SELECT string_agg('(' || concat_ws(', ', %s) || ')', ', ') FROM (%s) query_rows (%s)$q$,
                       (SELECT string_agg(format('quote_nullable(c%s) || %L', query_column.ordinality,
                                                 format('::%s %s', query_column.type_sql, query_column.fast_collation)), ', ')
                        FROM unnest(columns) WITH ORDINALITY query_column),
                       query, render_columns(columns, 'c{{index}}', ', '))
        INTO v_values_sql;
    END IF;
    RETURN format('(%s)', coalesce('VALUES ' || v_values_sql, query || ' OFFSET 0'));
END $$;

-- Citus sends a row as text, at eight bytes for each byte of a bitmap, if any column has a user-defined type.
CREATE FUNCTION serialize_partition(
    fragment partition, OUT bitmaps varbit[], OUT tid_lists text, OUT basket_count integer, OUT baskets text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    bitmaps := fragment.bitmaps;
    tid_lists := fragment.tid_lists::pg_catalog.text;
    basket_count := fragment.basket_count;
    baskets := fragment.baskets::pg_catalog.text;
END $$;

-- query may read the rows of any task, and its first column is the destination task_id. Returns a FROM item with each row in
-- its destination task. Citus workers exchange the rows; on one node each task filters them.
CREATE FUNCTION repartition_rows(plan execution_plan, columns text, query text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT plan.on_citus THEN
        RETURN format('(%s)', query);
    END IF;
    PERFORM create_task_table(plan, 'fragments', 'task_id integer, ' || columns);
    EXECUTE format('INSERT INTO %s %s', get_work_table('fragments'), query);
    RETURN 'pg_temp.sqlmine_fragments';
END $$;

-- Like repartition_rows, for partition fragments with the columns (task_id, work_unit_id, data).
CREATE FUNCTION repartition_fragments(plan execution_plan, query text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT plan.on_citus THEN
        RETURN format('(%s)', query);
    END IF;
    RETURN format('(SELECT task_id, work_unit_id, ROW(bitmaps, tid_lists::sqlmine_internal.integer_list[], basket_count, '
                  'baskets::sqlmine_internal.integer_list[])::sqlmine_internal.partition AS data FROM %s)',
                  repartition_rows(
                      plan, 'work_unit_id integer, bitmaps varbit[], tid_lists text, basket_count integer, baskets text',
                      format('SELECT task_id, work_unit_id, serialized.* '
                             'FROM (%s) fragment, LATERAL serialize_partition(fragment.data) serialized', query)));
END $$;

-- A FROM item with a task query's rows, at most max_row_count of them, for a statement on the coordinator.
CREATE FUNCTION build_gather_sql(plan execution_plan, query text, columns text, max_row_count bigint DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_limit_clause constant text := ' LIMIT ' || max_row_count;
BEGIN
    query := concat(query, c_limit_clause);
    IF NOT plan.on_citus AND NOT plan.is_parallel THEN
        RETURN format('(%s) gathered_rows', query);
    END IF;
    query := build_task_query(plan, query, columns);
    -- Citus applies the limit across all tasks itself, and would materialize a subquery that has a LIMIT.
    RETURN format('sqlmine_internal.run_query(%L) AS gathered_rows (%s)',
                  CASE WHEN plan.on_citus THEN query ELSE format('SELECT * FROM (%s) all_tasks %s', query, c_limit_clause) END,
                  columns);
END $$;
