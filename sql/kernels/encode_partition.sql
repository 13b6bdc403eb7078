-- Encodes a partition's tid lists in the dense representation (bitmaps) or the sparse one (baskets of item ids).

-- Compares the estimated cost, in nanoseconds, of finding the frequent pairs in each representation. The dense one intersects
-- each item with block unions, and then with the items of the blocks that pass. The fraction that passes grows as the expected
-- intersection of a block (8 items) with an average item approaches min_count. If min_count is NULL, every pair is intersected.
CREATE FUNCTION prefers_bitmaps(basket_count float8, item_count float8, occurrence_count float8, pair_count float8,
                                min_count float8, use_pgvector boolean) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(
    get_setting('counting') = 'bitmaps',
    item_count * item_count / 2 * least(1.125, 1.0 / 64 + 8 * pair_count / (item_count * item_count / 2) / min_count / 2)
        * (300 + basket_count / 8 * CASE WHEN use_pgvector THEN 0.07 ELSE 0.65 END)
    + item_count * basket_count / 8 * 6 + least(item_count * basket_count / 8 * 24, occurrence_count * 400)
    < pair_count * 350 + occurrence_count * 900 + item_count * 50000);

-- The tid list of each of frequent_items, indexed by item id. An item that is not in items has an empty list.
CREATE FUNCTION select_frequent_tid_lists(items anyarray, tid_lists tid_list[], frequent_items anyarray) RETURNS tid_list[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(partition_items.tid_list, ROW('{}')::tid_list)
        FROM (SELECT unnest(frequent_items), generate_subscripts(frequent_items, 1)) frequent (item, item_id)
        LEFT JOIN (SELECT unnest(items), unnest(tid_lists)) partition_items (item, tid_list)
          ON ARRAY[partition_items.item] = ARRAY[frequent.item]
        ORDER BY frequent.item_id);
END $$;

-- tid_lists is indexed by item id. So is bitmaps, which has the bitmaps that are already built.
CREATE FUNCTION encode_tid_lists(tid_lists tid_list[], bitmaps varbit[], basket_count bigint, is_dense boolean) RETURNS partition
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_rare_tid_lists integer_list[];
    v_basket_indexes integer[];
    v_item_id integer;
BEGIN
    IF NOT is_dense THEN
        RETURN ROW(NULL, NULL, NULL, build_baskets(tid_lists, basket_count::integer))::partition;
    END IF;
    FOREACH v_item_id IN ARRAY array_positions(bitmaps, NULL) LOOP
        v_basket_indexes := (tid_lists[v_item_id]).tids;
        IF is_rare_item(cardinality(v_basket_indexes), basket_count) THEN
            v_rare_tid_lists[v_item_id] := v_basket_indexes;
        ELSE
            bitmaps[v_item_id] := make_bitmap(v_basket_indexes, basket_count::integer);
        END IF;
    END LOOP;
    RETURN ROW(bitmaps, v_rare_tid_lists, basket_count, NULL)::partition;
END $$;

CREATE FUNCTION encode_partition(items anyarray, tid_lists tid_list[], basket_count bigint,
                                 frequent_items anyarray, is_dense boolean) RETURNS partition
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_nestloop = off AS $$
BEGIN
    RETURN encode_tid_lists(select_frequent_tid_lists(items, tid_lists, frequent_items),
                            array_fill(NULL::varbit, ARRAY[cardinality(frequent_items)]), basket_count, is_dense);
END $$;

-- Like encode_partition, for the stored form. It parses only the tid lists that no stored bitmap replaces.
CREATE FUNCTION encode_stored_partition(items anyarray, tid_list_texts text[], bitmaps varbit[], basket_count bigint,
                                        frequent_items anyarray, is_dense boolean) RETURNS partition
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_nestloop = off AS $$
DECLARE
    v_tid_lists tid_list[] := array_fill(ROW('{}')::tid_list, ARRAY[cardinality(frequent_items)]);
    v_bitmaps varbit[] := array_fill(NULL::varbit, ARRAY[cardinality(frequent_items)]);
    v_item_id integer;
    v_index integer;
BEGIN
    FOR v_item_id, v_index IN
        SELECT item_id, item_index
        FROM (SELECT unnest(frequent_items), generate_subscripts(frequent_items, 1)) frequent (item, item_id)
        JOIN (SELECT unnest(items), generate_subscripts(items, 1)) stored (item, item_index)
          ON ARRAY[stored.item] = ARRAY[frequent.item]
    LOOP
        IF is_dense AND bitmaps[v_index] IS NOT NULL THEN
            v_bitmaps[v_item_id] := bitmaps[v_index];
        ELSE
            v_tid_lists[v_item_id] := ROW(tid_list_texts[v_index]::integer[]);
        END IF;
    END LOOP;
    RETURN encode_tid_lists(v_tid_lists, v_bitmaps, basket_count, is_dense);
END $$;

-- A stored bitmap is copied many times before a kernel reads it. For a rare item, building it in the kernel is faster.
CREATE FUNCTION is_rare_item(occurrence_count float8, basket_count float8) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (occurrence_count + 20) * 400 < basket_count OR occurrence_count <= get_numeric_setting('max_rare_item_count', -1)::float8;

-- Transposes tid_lists into baskets of item ids, and omits the empty baskets.
CREATE FUNCTION build_baskets(tid_lists tid_list[], basket_count integer) RETURNS integer_list[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_baskets integer_list[] := array_fill('{}'::integer_list, ARRAY[basket_count]);
    v_singleton integer[];
    v_basket_index integer;
BEGIN
    FOR item_id IN 1 .. cardinality(tid_lists) LOOP
        v_singleton := ARRAY[item_id];
        FOREACH v_basket_index IN ARRAY (tid_lists[item_id]).tids LOOP
            v_baskets[v_basket_index + 1] := v_baskets[v_basket_index + 1] || v_singleton;
        END LOOP;
    END LOOP;
    RETURN array_remove(v_baskets, '{}');
END $$;
