-- Projects and concatenates partitions.

-- The baskets of a sparse partition that contain an item id from first_item_id to last_item_id. Item ids less than
-- first_item_id are removed, unless include_all_items is true.
CREATE FUNCTION project_partition(partition_data partition, first_item_id integer, last_item_id integer,
                                  include_all_items boolean)
RETURNS partition LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off AS $$
DECLARE
    v_baskets integer_list[] := partition_data.baskets;
BEGIN
    RETURN ROW(NULL, NULL, NULL, ARRAY(
        SELECT (CASE WHEN include_all_items THEN item_ids ELSE suffix END)::integer_list
        FROM (SELECT item_ids, slice_after(item_ids, first_item_id - 1) AS suffix
              FROM (SELECT unnest(v_baskets)) basket (item_ids) OFFSET 0) suffixes
        WHERE suffix[1] <= last_item_id))::partition;
END $$;

-- For each item id, its bitmap over the baskets of all partitions, which must use the same dictionary. NULL if they are sparse.
CREATE FUNCTION concatenate_bitmaps(partitions partition[]) RETURNS varbit[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_partition partition;
    v_bitmaps varbit[];
    v_partition_bitmaps varbit[];
    v_tid_lists integer_list[];
    v_bitmap varbit;
BEGIN
    FOREACH v_partition IN ARRAY partitions LOOP
        v_partition_bitmaps := v_partition.bitmaps;
        v_tid_lists := v_partition.tid_lists;
        FOR item_id IN 1 .. coalesce(cardinality(v_partition_bitmaps), 0) LOOP
            CONTINUE WHEN v_partition_bitmaps[item_id] IS NULL AND v_tid_lists[item_id] IS NULL;
            v_bitmap := coalesce(v_partition_bitmaps[item_id],
                                 make_bitmap(v_tid_lists[item_id], v_partition.basket_count));
            v_bitmaps[item_id] := coalesce(v_bitmaps[item_id] || v_bitmap, v_bitmap);
        END LOOP;
    END LOOP;
    RETURN v_bitmaps;
END $$;

CREATE FUNCTION concatenate_baskets(partitions partition[]) RETURNS integer_list[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_partition partition;
    v_baskets integer_list[];
BEGIN
    FOREACH v_partition IN ARRAY partitions LOOP
        v_baskets := v_baskets || v_partition.baskets;
    END LOOP;
    RETURN v_baskets;
END $$;

CREATE FUNCTION merge_partitions(partitions partition[]) RETURNS partition
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
    SELECT ROW(concatenate_bitmaps(partitions), NULL, NULL, concatenate_baskets(partitions))::partition
$$;
