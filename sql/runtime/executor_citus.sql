-- Citus settings and catalog look-ups.

CREATE FUNCTION count_citus_workers() RETURNS integer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_worker_count integer := 0;
BEGIN
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        EXECUTE $q$SELECT count(*) FROM pg_dist_node WHERE isactive AND shouldhaveshards AND noderole = 'primary'$q$
        INTO v_worker_count;
    END IF;
    RETURN v_worker_count;
END $$;

-- Whether tasks run on this node, where they can scan its tables.
CREATE FUNCTION has_local_tasks() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT count_citus_workers() = 0
$$;

-- The source's distribution column: NULL if the source is local to this node, and '' if its distribution is unknown (a view).
CREATE FUNCTION get_distribution_column(plan execution_plan, source regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_column text;
BEGIN
    IF NOT plan.on_citus THEN
        RETURN NULL;
    ELSIF (SELECT relkind FROM pg_class WHERE oid = source) = 'v' THEN
        RETURN '';
    END IF;
    EXECUTE 'SELECT column_to_column_name(logicalrelid, partkey) FROM pg_dist_partition WHERE logicalrelid = $1'
    INTO v_column USING source;
    RETURN v_column;
END $$;

-- SQL for the index of the source shard that contains the distribution value value_sql, and for a task on that shard's node.
CREATE FUNCTION build_shard_routing_sql(plan execution_plan, source regclass, value_sql text,
                                        OUT shard_index_sql text, OUT task_id_sql text)
LANGUAGE plpgsql AS $$
DECLARE
    v_min_hashes integer[];
    v_shard_task_ids integer[];
BEGIN
    EXECUTE $q$
        WITH node_tasks AS (
            SELECT groupid, array_agg(task_id) AS task_ids FROM unnest($2) task_id
            JOIN pg_dist_placement ON shardid = get_shard_id_for_distribution_column($3::regclass, task_id) GROUP BY groupid)
        SELECT array_agg(min_hash ORDER BY min_hash),
               array_agg(coalesce(task_ids[1 + shard_rank % cardinality(task_ids)], $2[1]) ORDER BY min_hash)
        FROM (SELECT shardminvalue::integer AS min_hash, groupid,
                     row_number() OVER (PARTITION BY groupid ORDER BY shardid) AS shard_rank
              FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = $1) shards
        LEFT JOIN node_tasks USING (groupid)$q$
    INTO v_min_hashes, v_shard_task_ids USING source, plan.task_ids, plan.colocation_table;
    shard_index_sql := format('width_bucket(worker_hash(%s), %L::integer[])', value_sql, v_min_hashes);
    task_id_sql := format('(%L::integer[])[%s]', v_shard_task_ids, shard_index_sql);
END $$;

-- The settings that a run changes with set_config. A SET clause cannot name them: an ordinary role
-- may not attach a Citus setting to a routine where Citus is absent.
CREATE FUNCTION save_settings() RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_strip_nulls(jsonb_object_agg(name, current_setting(name, true)))
    FROM unnest(ARRAY['application_name', 'citus.force_max_query_parallelization', 'citus.enable_local_execution',
                      'citus.shard_replication_factor', 'citus.propagate_set_commands', 'citus.max_cached_conns_per_worker',
                      'citus.enable_repartitioned_insert_select', 'citus.max_intermediate_result_size']) name
$$;

CREATE FUNCTION restore_settings(settings jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config(key, value, true) FROM jsonb_each_text(settings) WHERE current_setting(key, true) <> value;
END $$;

CREATE FUNCTION configure_citus() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- With local execution, shards on the coordinator would run serially in this process. If the coordinator has no shards
    -- the setting stays unchanged, because a transaction that has read a reference table locally cannot change it.
    EXECUTE $q$SELECT set_config('citus.enable_local_execution', 'off', true)
               FROM pg_dist_node WHERE groupid = 0 AND shouldhaveshards$q$;
    -- Without force_max_query_parallelization, shards use one connection and run serially. max_cached_conns_per_worker = 0
    -- makes a failed run close its connections: a cached connection to a terminating worker would fail the next run too.
    PERFORM restore_settings('{"citus.force_max_query_parallelization": "on",
                               "citus.max_cached_conns_per_worker": "0",
                               "citus.shard_replication_factor": "1",
                               "citus.enable_repartitioned_insert_select": "on",
                               "citus.max_intermediate_result_size": "-1",
                               "citus.propagate_set_commands": "local"}');
    SET LOCAL jit = off;
    EXECUTE format('SET LOCAL work_mem = %L', current_setting('work_mem'));
END $$;

-- Runs the statement that reads a user's relation, under the caller's search_path.
CREATE FUNCTION execute_as_caller(plan execution_plan, statement text) RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
BEGIN
    IF plan.on_citus THEN
        -- A connection for each of a source's many shards would exhaust the workers' pools.
        PERFORM set_config('citus.force_max_query_parallelization', 'off', true);
    END IF;
    PERFORM set_config('search_path', get_caller_path(), true);
    EXECUTE statement;
    IF plan.on_citus THEN
        PERFORM pg_catalog.set_config('citus.force_max_query_parallelization', 'on', true);
    END IF;
END $$;
