-- Projection of sparse partitions, shared by the kernels: a prefix class needs only the baskets that contain its prefix item,
-- and only their greater item ids. Arrays of item ids are sorted, because width_bucket is used as a binary search.

CREATE FUNCTION slice_after(item_ids integer[], item_id integer) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN item_ids[width_bucket(item_id, item_ids) + 1 :];

CREATE FUNCTION insert_sorted(item_ids integer[], item_id integer) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN item_ids[: width_bucket(item_id, item_ids)] || item_id || slice_after(item_ids, item_id);

-- For each item id from first_item_id to last_item_id, the one-based indexes of the baskets that contain it.
CREATE FUNCTION build_tid_lists(baskets integer_list[], first_item_id integer, last_item_id integer) RETURNS integer_list[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_tid_lists integer_list[] := array_fill('{}'::integer_list, ARRAY[last_item_id - first_item_id + 1], ARRAY[first_item_id]);
    v_item record;
BEGIN
    FOR v_item IN
        SELECT item_id, array_agg(basket_index) AS basket_indexes
        FROM (SELECT unnest(item_ids[width_bucket(first_item_id - 1, item_ids) + 1
                                     : width_bucket(last_item_id, item_ids)]) AS item_id, basket_index
              FROM (SELECT unnest(baskets)::integer[], generate_series(1, cardinality(baskets))) basket (item_ids, basket_index)
             ) occurrences
        GROUP BY item_id
    LOOP
        v_tid_lists[v_item.item_id] := v_item.basket_indexes;
    END LOOP;
    RETURN v_tid_lists;
END $$;

-- One row for each of basket_indexes, with a zero-based bit_index and the basket's item ids greater than prefix_item_id.
CREATE FUNCTION project_baskets(baskets integer_list[], basket_indexes integer[], prefix_item_id integer)
RETURNS TABLE (bit_index integer, item_ids integer[])
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT bit_index, slice_after(baskets[basket_index], prefix_item_id)
    FROM (SELECT unnest(basket_indexes), generate_series(0, cardinality(basket_indexes) - 1)) indexes (basket_index, bit_index)
$$;

-- The count, in the baskets at basket_indexes, of each item id greater than prefix_item_id that meets min_count.
CREATE FUNCTION count_extensions(baskets integer_list[], basket_indexes integer[], prefix_item_id integer, min_count bigint)
RETURNS TABLE (item_id integer, count bigint)
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT item_id, count(*)
    FROM (SELECT unnest(item_ids) AS item_id FROM project_baskets(baskets, basket_indexes, prefix_item_id)) occurrences
    GROUP BY item_id HAVING count(*) >= min_count
$$;

-- The frequent extensions of prefix_item_id, in ascending order, and their bitmaps, which have one bit for each of
-- basket_indexes. If requested_item_ids is not NULL, other items are omitted.
CREATE FUNCTION project_bitmaps(baskets integer_list[], basket_indexes integer[], prefix_item_id integer, min_count bigint,
                                requested_item_ids integer[], OUT extensions integer[], OUT bitmaps varbit[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_bitmap_length integer := cardinality(basket_indexes);
    v_empty_bitmap varbit := make_empty_bitmap(v_bitmap_length);
BEGIN
    -- bit_or costs O(v_bitmap_length) per row, so it is faster only for short bitmaps.
    IF v_bitmap_length <= 1024 THEN
        SELECT array_agg(item_id), array_agg(bitmap) INTO extensions, bitmaps
        FROM (SELECT item_id, bit_or(basket_mask)::varbit AS bitmap
              FROM (SELECT unnest(item_ids) AS item_id, basket_mask
                    FROM (SELECT item_ids, set_bit(v_empty_bitmap, bit_index, 1) AS basket_mask
                          FROM project_baskets(baskets, basket_indexes, prefix_item_id) OFFSET 0) projected_baskets) occurrences
              WHERE requested_item_ids IS NULL OR requested_item_ids[width_bucket(item_id, requested_item_ids)] = item_id
              GROUP BY item_id HAVING bit_count(bit_or(basket_mask)) >= min_count ORDER BY item_id) frequent_extensions;
    ELSE
        SELECT array_agg(item_id), array_agg(make_bitmap(bit_indexes, v_bitmap_length)) INTO extensions, bitmaps
        FROM (SELECT item_id, array_agg(bit_index) AS bit_indexes
              FROM (SELECT unnest(item_ids) AS item_id, bit_index
                    FROM project_baskets(baskets, basket_indexes, prefix_item_id)) occurrences
              WHERE requested_item_ids IS NULL OR requested_item_ids[width_bucket(item_id, requested_item_ids)] = item_id
              GROUP BY item_id HAVING count(*) >= min_count ORDER BY item_id) frequent_extensions;
    END IF;
END $$;
