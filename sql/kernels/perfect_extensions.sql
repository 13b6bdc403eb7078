-- A perfect extension of an itemset is an item that is in all of its baskets, so adding any subset of them preserves the count.
-- mine_eclat returns these itemsets as one compressed row, so it detects an exceeded max_pattern_count without enumerating them.

-- The number of itemsets that a compressed row represents, which excludes the row's item_ids itself.
CREATE FUNCTION count_compressed_itemsets(itemset_size integer, extension_count integer, max_size integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN itemset_size + extension_count > max_size OR extension_count > 60
                THEN least(count_subsets(extension_count, max_size - itemset_size), 1e18)::bigint
                ELSE (1::bigint << extension_count) - 1 END
$$;

CREATE FUNCTION expand_perfect_extensions(itemset integer[], perfect_extensions integer[], max_size integer)
RETURNS TABLE (item_ids integer[])
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    WITH RECURSIVE supersets (item_ids, remaining_extensions) AS (
        SELECT itemset, perfect_extensions
        UNION ALL
        SELECT insert_sorted(item_ids, item_id),
               CASE WHEN cardinality(item_ids) + 1 IS DISTINCT FROM max_size
                    THEN remaining_extensions[array_position(remaining_extensions, item_id) + 1 :] END
        FROM (SELECT *, unnest(remaining_extensions) AS item_id FROM supersets) extensions
    )
    SELECT item_ids FROM supersets OFFSET 1
$$;

-- mine_eclat's result with one itemset per row. If search.max_pattern_count is exceeded, only the overflow row.
CREATE FUNCTION mine_expanded_itemsets(partition_data partition, search search_parameters)
RETURNS TABLE (item_ids integer[], count integer, status "char")
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off AS $$
    WITH kernel_rows AS MATERIALIZED (SELECT * FROM mine_eclat(ARRAY[partition_data], search)),
         overflow AS MATERIALIZED (SELECT item_ids, count, status FROM kernel_rows WHERE status = 'overflow')
    TABLE overflow
    UNION ALL
    SELECT * FROM (SELECT item_ids, count, status FROM kernel_rows WHERE perfect_extensions IS NULL
                   UNION ALL
                   SELECT expanded.item_ids, count, status
                   FROM kernel_rows, expand_perfect_extensions(item_ids, perfect_extensions, search.max_size) expanded
                   WHERE perfect_extensions IS NOT NULL) itemsets
    WHERE NOT EXISTS (TABLE overflow)
$$;
