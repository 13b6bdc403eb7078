-- Helpers of the sequence kernel: extension filtering, overflow detection, delegation and the cache of representatives.

-- The candidates whose bitmaps intersect bitmap in at least min_count sequences. One intersection count decides that, unless
-- is_repeated says that a sequence may have several bits for the item. If is_repeated is NULL, the result is a superset.
CREATE FUNCTION filter_frequent_items(bitmap varbit, candidates integer[], item_bitmaps varbit[], item_bit_counts integer[],
                                      is_repeated boolean[], masks varbit[], min_count bigint) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_bit_count integer := CASE WHEN candidates <> '{}' THEN bit_count(bitmap) END;
    v_item_id integer;
    v_intersection varbit;
    v_frequent_item_ids integer[] := '{}'::integer[];
BEGIN
    FOREACH v_item_id IN ARRAY candidates LOOP
        CONTINUE WHEN (count_intersection(bitmap, item_bitmaps[v_item_id], v_bit_count + item_bit_counts[v_item_id])
                       >= min_count) IS NOT TRUE;
        IF is_repeated[v_item_id] THEN
            v_intersection := bitmap & item_bitmaps[v_item_id];
            CONTINUE WHEN count_first_bits(v_intersection, propagate_bits(v_intersection, masks, 1)) < min_count;
        END IF;
        v_frequent_item_ids := v_frequent_item_ids || v_item_id;
    END LOOP;
    RETURN v_frequent_item_ids;
END $$;

-- Every subset of a frequent pattern's distinct items gives another frequent pattern. Under max_gap, only the items of
-- I-extensions can be removed. A pattern of more than 1,000 items is an overflow by itself.
CREATE FUNCTION is_overflow_proven(pattern integer[], overflow_size integer, has_max_gap boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT count(*) > 1000
        OR overflow_size <= CASE WHEN has_max_gap THEN count(*) FILTER (WHERE extension < 0)
                                 ELSE count(DISTINCT abs(extension)) END
    FROM unnest(pattern) extension
$$;

-- The number of extensions on bitmaps of bitmap_size that cost as much as a layout of sequence_count sequences.
-- The cost constants are approximate microseconds.
CREATE FUNCTION estimate_break_even_steps(sequence_count integer, rows_per_sequence float8, item_count integer,
                                          bitmap_size integer, has_constraints boolean) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ceil((1000 + item_count / 3 + greatest(15, 4 * rows_per_sequence) * sequence_count)
            * CASE WHEN has_constraints THEN 200 ELSE 2000 END / bitmap_size);

-- Maps each proper prefix of pattern to its next extension, and pattern itself to extensions.
CREATE FUNCTION build_resume_trie(pattern integer[], extensions integer[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT jsonb_object_agg(pattern[: prefix_length]::text,
                            coalesce(nullif(pattern[prefix_length + 1 : prefix_length + 1], '{}'), extensions)::text)
    FROM generate_series(0, cardinality(pattern)) prefix_length
$$;

CREATE FUNCTION get_state_slot(digest bytea) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN get_byte(digest, 0) * 256 + get_byte(digest, 1);
