-- For each of itemsets, the customer keys of a partition's baskets that contain it. The empty itemset is in every basket.
-- Item ids index dictionary. A basket with no customer gets a key of its own, which seed distinguishes between partitions.
CREATE FUNCTION list_itemset_customers(items anyarray, tid_lists tid_list[], basket_customer_keys bigint[], seed bigint,
                                       dictionary anyarray, itemset_ids integer[], itemsets integer_list[])
RETURNS TABLE (itemset_id integer, customer_keys bigint[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_nestloop = off AS $$
DECLARE
    c_basket_count constant integer := cardinality(basket_customer_keys);
    v_keys bigint[] := ARRAY(SELECT coalesce(key, hashint8extended(ordinality, seed))
                             FROM unnest(basket_customer_keys) WITH ORDINALITY basket (key));
    v_tid_lists tid_list[] := select_frequent_tid_lists(items, tid_lists, dictionary);
    v_bitmaps varbit[];
    v_intersection varbit;
    v_item_id integer;
BEGIN
    FOR index IN 1 .. cardinality(itemsets) LOOP
        itemset_id := itemset_ids[index];
        v_intersection := NULL;
        FOREACH v_item_id IN ARRAY itemsets[index]::integer[] LOOP
            IF v_bitmaps[v_item_id] IS NULL THEN
                v_bitmaps[v_item_id] := make_bitmap(v_tid_lists[v_item_id].tids, c_basket_count);
            END IF;
            v_intersection := coalesce(v_intersection & v_bitmaps[v_item_id], v_bitmaps[v_item_id]);
        END LOOP;
        customer_keys := CASE WHEN v_intersection IS NULL THEN v_keys
                              ELSE ARRAY(SELECT v_keys[unnest(list_set_bits(v_intersection)) + 1]) END;
        RETURN NEXT;
    END LOOP;
END $$;
