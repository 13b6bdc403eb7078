-- Lower bounds on the number of frequent itemsets, which detect early that max_pattern_count is exceeded.

-- The number of non-empty subsets of at most max_size elements. The summation stops once it exceeds 10^18.
CREATE FUNCTION count_subsets(set_size bigint, max_size integer) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_binomial numeric := 1;
    v_subset_count numeric := 0;
BEGIN
    FOR subset_size IN 1 .. least(set_size, max_size) LOOP
        v_binomial := div(v_binomial * (set_size - subset_size + 1), subset_size);
        v_subset_count := v_subset_count + v_binomial;
        EXIT WHEN v_subset_count > 1e18;
    END LOOP;
    RETURN v_subset_count;
END $$;

-- A size at which one frequent itemset proves that max_pattern_count is exceeded: each subset that contains its first item is
-- also frequent, and is in the same prefix class.
CREATE FUNCTION compute_overflow_size(max_pattern_count bigint, max_size integer) RETURNS integer
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_itemset_size integer := floor(log(2, max_pattern_count + 1)) + 1;
BEGIN
    IF max_size <= 2 THEN
        RETURN 2147483647;
    END IF;
    WHILE count_subsets(v_itemset_size - 1, max_size - 1) <= max_pattern_count LOOP
        v_itemset_size := v_itemset_size + 1 + v_itemset_size / 32;
    END LOOP;
    RETURN v_itemset_size;
END $$;

-- The size of a frequent itemset that is built greedily from extensions, most frequent first. A search limited by max_size never
-- visits an itemset of the overflow size, so this size is tested instead. excluded_item_ids must be sorted.
CREATE FUNCTION compute_greedy_itemset_size(bitmap varbit, extensions integer[], excluded_item_ids integer[], bitmaps varbit[],
                                            min_count bigint) RETURNS integer
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_bit_count integer := bit_count(bitmap);
    v_item_id integer;
    v_itemset_size integer := 1;
BEGIN
    FOR extension_index IN REVERSE cardinality(extensions) .. 1 LOOP
        v_item_id := extensions[extension_index];
        CONTINUE WHEN excluded_item_ids[width_bucket(v_item_id, excluded_item_ids)] = v_item_id
            OR count_intersection(bitmap, bitmaps[v_item_id], v_bit_count + bit_count(bitmaps[v_item_id])::integer) < min_count;
        bitmap := bitmap & bitmaps[v_item_id];
        v_bit_count := bit_count(bitmap);
        v_itemset_size := v_itemset_size + 1;
    END LOOP;
    RETURN v_itemset_size;
END $$;
