-- Bit-sliced arithmetic: adds bitmaps per bit index, so one operation updates thousands of sums. The sums are stored as
-- bit_slices: one bitmap per binary digit, least significant first.

CREATE FUNCTION add_bitmaps(bitmaps varbit[], bitmap_indexes integer[]) RETURNS varbit[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_empty_bitmap constant varbit := bitmaps[1] # bitmaps[1];
    v_addends varbit[];
    v_bit_slices varbit[];
    v_addend_count integer := cardinality(bitmap_indexes);
    v_sum varbit;
    v_half_sum varbit;
BEGIN
    FOR addend_index IN 1 .. v_addend_count LOOP
        v_addends[addend_index] := bitmaps[bitmap_indexes[addend_index]];
    END LOOP;
    -- A full adder adds two addends to v_sum, and its carry becomes an addend of the next slice.
    WHILE v_addend_count > 0 LOOP
        v_addends[v_addend_count + 1] := c_empty_bitmap;
        v_sum := v_addends[1];
        FOR addend_index IN 2 .. v_addend_count BY 2 LOOP
            v_half_sum := v_addends[addend_index] # v_addends[addend_index + 1];
            v_addends[addend_index / 2] := (v_addends[addend_index] & v_addends[addend_index + 1]) | (v_half_sum & v_sum);
            v_sum := v_sum # v_half_sum;
        END LOOP;
        v_bit_slices := array_append(v_bit_slices, v_sum);
        v_addend_count := v_addend_count / 2;
    END LOOP;
    RETURN v_bit_slices;
END $$;

-- A bitmap of the sums that are at least min_sum. If top_k is not NULL, only the top_k highest of them, including ties.
CREATE FUNCTION find_highest_sums(bit_slices varbit[], min_sum bigint, top_k integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_threshold bigint := 0;
    v_greater_mask varbit := bit_slices[1] # bit_slices[1];
    v_equal_mask varbit := ~v_greater_mask;
BEGIN
    -- Sets each bit of v_threshold, most significant first, if the result is at most min_sum or at least top_k sums meet it.
    FOR slice_index IN REVERSE cardinality(bit_slices) .. 1 LOOP
        IF v_threshold + (1 << (slice_index - 1)) <= min_sum
           OR bit_count(v_greater_mask | (v_equal_mask & bit_slices[slice_index])) >= top_k THEN
            v_threshold := v_threshold + (1 << (slice_index - 1));
            v_equal_mask := v_equal_mask & bit_slices[slice_index];
        ELSE
            v_greater_mask := v_greater_mask | (v_equal_mask & bit_slices[slice_index]);
            v_equal_mask := v_equal_mask & ~bit_slices[slice_index];
        END IF;
    END LOOP;
    RETURN CASE WHEN v_threshold >= min_sum THEN v_greater_mask | v_equal_mask END;
END $$;

CREATE FUNCTION read_sums(bit_slices varbit[], bit_indexes integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_sums integer[] := array_fill(0, ARRAY[cardinality(bit_indexes)]);
BEGIN
    FOR slice_index IN REVERSE cardinality(bit_slices) .. 1 LOOP
        FOR sum_index IN 1 .. cardinality(bit_indexes) LOOP
            v_sums[sum_index] := v_sums[sum_index] * 2 + get_bit(bit_slices[slice_index], bit_indexes[sum_index]);
        END LOOP;
    END LOOP;
    RETURN v_sums;
END $$;

-- Returns zero-based bit indexes, in ascending order.
CREATE FUNCTION list_set_bits(bitmap varbit) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN trim_array(ARRAY(SELECT (sum(octet_length(zero_run) + 1) OVER (ROWS UNBOUNDED PRECEDING))::integer - 1
                            FROM string_to_table(bitmap::text, '1') zero_run), 1);
END $$;
