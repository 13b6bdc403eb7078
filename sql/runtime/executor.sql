-- Plans tasks and runs their queries. A task is one process's subset of the work: a shard on Citus, a parallel worker on one
-- node. Only the executor*.sql files distinguish the two.
--
-- A task query is a SELECT that processes each task independently. It reads tables that have a task_id column, and filters
-- them with build_task_filter. On Citus it runs once, and Citus pushes it down to the shards. On one node it runs once per
-- task, under a Parallel Append, with the task id as $1; NULL selects all tasks.

-- PostgreSQL does not expose the core count, so the configured worker limit for one query approximates it.
CREATE FUNCTION count_processes_per_node() RETURNS integer
LANGUAGE sql STABLE
RETURN 1 + least(current_setting('max_parallel_workers_per_gather')::integer,
                 current_setting('max_parallel_workers')::integer);

-- Below this many rows, starting a process costs more than it saves.
CREATE FUNCTION should_parallelize(row_count double precision) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN row_count >= 20000;

CREATE FUNCTION should_use_multiple_tasks(weighted_row_count double precision) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT coalesce(weighted_row_count >= get_setting('min_task_rows')::float8, should_parallelize(weighted_row_count))
$$;

CREATE FUNCTION create_execution_plan(weighted_row_count double precision, max_task_count integer, is_local boolean DEFAULT false)
RETURNS execution_plan LANGUAGE plpgsql AS $$
DECLARE
    c_worker_count constant integer :=
        CASE WHEN is_local OR NOT can_create_shared_tables() THEN 0 ELSE count_citus_workers() END;
    c_task_count constant integer := least(
        max_task_count, CASE WHEN NOT can_create_shared_tables() THEN 1 END,
        greatest(c_worker_count, 1)
        * CASE WHEN should_use_multiple_tasks(weighted_row_count) THEN count_processes_per_node() ELSE 1 END);
    v_plan execution_plan;
BEGIN
    v_plan.on_citus := c_worker_count > 0;
    v_plan.task_ids := ARRAY(SELECT generate_series(0, c_task_count - 1));
    v_plan.is_parallel := c_task_count > 1;
    PERFORM log_plan(jsonb_build_object('citus_workers', c_worker_count, 'lanes', c_task_count));
    RETURN v_plan;
END $$;

CREATE FUNCTION count_concurrent_tasks(plan execution_plan) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN plan.is_parallel OR plan.on_citus THEN cardinality(plan.task_ids) ELSE 1 END
$$;

CREATE FUNCTION format_execution_plan(plan execution_plan) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN plan.on_citus THEN format('%s shards on %s Citus workers', cardinality(plan.task_ids), count_citus_workers())
                ELSE format('one node, in %s processes', cardinality(plan.task_ids)) END
$$;

-- The planner estimates the selectivity of a plain equality at 1/200, and would sort where it should hash.
CREATE FUNCTION is_in_task(task_id integer, selected_task_id integer) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(task_id = selected_task_id, true);

-- The condition that selects one task's rows. On Citus each shard is a task, and a parameterized plan would fail under
-- auto_explain.
CREATE FUNCTION build_task_filter(plan execution_plan, task_id_sql text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN plan.is_parallel AND NOT plan.on_citus THEN format('sqlmine_internal.is_in_task(%s, $1)', task_id_sql)
                ELSE 'true' END
$$;

-- The last key of a GROUP BY or PARTITION BY whose other keys determine the task. Citus needs it to push the query down. On one
-- node it would cost a second sort.
CREATE FUNCTION build_task_key_sql(plan execution_plan) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN plan.on_citus THEN ', task_id' ELSE '' END
$$;

-- Returns the tasks' rows to a statement on the coordinator. Directly under INSERT .. SELECT the query would get no parallel
-- plan, and Citus would look up the session's temporary tables over another connection.
CREATE FUNCTION run_query(query text) RETURNS SETOF record
LANGUAGE plpgsql STABLE SET parallel_setup_cost = 100 SET parallel_tuple_cost = 0
SET enable_nestloop = on SET enable_memoize = off AS $$
BEGIN
    RETURN QUERY EXECUTE query USING NULL::integer;
END $$;

-- Like run_query, for a query with the row type of row_prototype. It runs under its caller's settings.
CREATE FUNCTION run_typed_query(row_prototype anyelement, query text) RETURNS SETOF anyelement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE query;
END $$;

CREATE FUNCTION run_task(query text, task_id integer) RETURNS SETOF record
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
    PERFORM sqlmine_internal.trace_event('task:' || md5(query));
    RETURN QUERY EXECUTE query USING task_id;
END $$;

-- The planner gives an Append of n branches only log2(n) workers, and estimates no gain from a parallel plan. A last branch
-- over this table, whose task_id is always NULL, raises the estimated cost and requests the maximum number of workers.
-- Logical replication skips a materialized view.
CREATE MATERIALIZED VIEW idle_tasks WITH (parallel_workers = 1024) AS
SELECT NULL::integer AS task_id FROM generate_series(1, 500);
GRANT SELECT ON idle_tasks TO PUBLIC;

-- SQL that runs query for task ids 0 to task_count - 1, in this node's processes.
CREATE FUNCTION build_parallel_query(task_count integer, query text, columns text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('SELECT task_rows.* FROM (%s TABLE sqlmine_internal.idle_tasks) tasks (task_id), '
                  'sqlmine_internal.run_task(%L, tasks.task_id) AS task_rows (%s)',
                  string_agg(format('SELECT %s UNION ALL ', task_id), ''), query, columns)
    FROM generate_series(0, task_count - 1) task_id
$$;

-- SQL that returns the rows of all tasks.
CREATE FUNCTION build_task_query(plan execution_plan, query text, columns text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN plan.is_parallel AND NOT plan.on_citus THEN build_parallel_query(cardinality(plan.task_ids), query, columns)
                ELSE query END
$$;

-- SQL for the timestamp that is "seconds" after the start of a task's query, by the clock of the task's node.
CREATE FUNCTION build_deadline_sql(plan execution_plan, seconds numeric) RETURNS text
LANGUAGE sql AS $$
    SELECT format('%s + %L::interval', CASE WHEN plan.on_citus THEN 'statement_timestamp()'
                                            ELSE format('%L::timestamptz', clock_timestamp()) END, seconds)
$$;

-- A clause that prevents a subquery's expressions from being evaluated once per reference. Citus could not push it down.
CREATE FUNCTION build_optimization_fence(plan execution_plan) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN plan.on_citus THEN '' ELSE 'OFFSET 0' END
$$;
