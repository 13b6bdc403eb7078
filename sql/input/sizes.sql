-- Estimates the size of the source, and divides it into partitions that fit in memory.

-- The percentage of a table that is about 40 blocks, or NULL for a small table or another kind of relation.
CREATE FUNCTION get_sample_percent(relation regclass) RETURNS float8
LANGUAGE sql STABLE AS $$
    SELECT 4000.0 / block_count
    FROM pg_class, LATERAL (SELECT pg_relation_size(oid) / current_setting('block_size')::integer) sizes (block_count)
    WHERE oid = relation AND relkind IN ('r', 'm') AND NOT relrowsecurity AND block_count > 400
$$;

-- The planner's estimate may be far off if the statistics are stale, so a large table is sampled.
CREATE FUNCTION estimate_rows(source source_description) RETURNS double precision
LANGUAGE plpgsql AS $$
DECLARE
    c_percent constant float8 := get_sample_percent(source.relation);
    c_query constant text := format('SELECT %s FROM %s',
                                    CASE WHEN (source.item).is_array THEN format('unnest(%I)', (source.item).name) END,
                                    source.relation);
    v_query_plan jsonb;
    v_sampled_count float8;
    v_planned_count float8;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || c_query INTO v_query_plan;
    v_planned_count := (v_query_plan #> '{0, Plan, Plan Rows}')::float8;
    IF c_percent IS NOT NULL THEN
        EXECUTE format('SELECT count(*) * 100 / %s FROM (%s TABLESAMPLE SYSTEM (%1$s) REPEATABLE (0)) sample', c_percent, c_query)
        INTO v_sampled_count;
    END IF;
    RETURN CASE WHEN v_sampled_count > 1.5 * v_planned_count THEN v_sampled_count ELSE v_planned_count END;
END $$;

-- The mean size in bytes of the first items that items_sql returns in its column "item". A fixed-width type counts as 0.
CREATE FUNCTION estimate_item_bytes(source source_description, items_sql text) RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    v_bytes float8;
BEGIN
    IF (SELECT typlen > 0 FROM pg_type WHERE oid = (source.item).type) THEN
        RETURN 0;
    END IF;
    SELECT avg(bytes) INTO v_bytes
    FROM run_query(format('SELECT octet_length(item::text) FROM (%s) items LIMIT 2000', items_sql)) AS sizes (bytes integer);
    RETURN coalesce(v_bytes, 0);
END $$;

-- A partition has about a million rows, or 64 MB of items, which bounds each process's memory. All tasks get the same number.
CREATE FUNCTION choose_partition_count(plan execution_plan, row_count double precision, item_bytes float8 DEFAULT 0)
RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT cardinality(plan.task_ids)
           * greatest(1, round(row_count * greatest(1, item_bytes / 64) / (1000000 * get_memory_ratio())
                               / cardinality(plan.task_ids)))
$$;
