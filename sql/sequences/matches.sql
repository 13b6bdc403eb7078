-- Computes where a pattern matches, and where its next element may start. A bitmap has one bit per transaction, numbered from 1.
-- Sequences occupy consecutive bit ranges, in descending order of length.

-- The masks for propagate_bits. boundary_bits has each sequence's first bit, or for direction -1 its last bit. Mask n has the
-- bits at a distance of at least 2^(n-2) from the boundary, and is truncated after the last sequence that needs it. Mask 1 is
-- mask 2 without truncation.
CREATE FUNCTION build_sequence_masks(boundary_bits integer[], sequence_lengths integer[], bitmap_size integer, direction integer)
RETURNS varbit[] LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_mask varbit := ~make_bitmap(boundary_bits, bitmap_size);
    v_masks varbit[] := ARRAY[v_mask];
    v_shift integer := 1;
    v_sequence_count integer := cardinality(sequence_lengths);
    v_end_bit integer;
BEGIN
    WHILE v_shift < sequence_lengths[1] - 1 LOOP
        WHILE sequence_lengths[v_sequence_count] - 1 <= v_shift LOOP
            v_sequence_count := v_sequence_count - 1;
        END LOOP;
        v_end_bit := boundary_bits[v_sequence_count] + CASE direction WHEN 1 THEN sequence_lengths[v_sequence_count] ELSE 1 END;
        v_masks := array_append(v_masks, substring(v_mask FOR (v_end_bit + 7) & -8)::varbit);
        v_mask := v_mask & (v_mask >> v_shift * direction);
        v_shift := v_shift * 2;
    END LOOP;
    RETURN v_masks;
END $$;

-- The bits that follow a set bit in the same sequence, or for direction -1 precede one. Each iteration doubles the shift.
CREATE FUNCTION propagate_bits(bitmap varbit, masks varbit[], direction integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_active_prefix varbit := (bitmap >> direction) & masks[1];
    v_final_suffix varbit := B'';
BEGIN
    FOR v_mask_index IN 2 .. cardinality(masks) LOOP
        v_final_suffix := substring(v_active_prefix FROM length(masks[v_mask_index]) + 1) || v_final_suffix;
        v_active_prefix := substring(v_active_prefix FOR length(masks[v_mask_index]));
        v_active_prefix := v_active_prefix | ((v_active_prefix >> (direction << v_mask_index - 2)) & masks[v_mask_index]);
    END LOOP;
    RETURN v_active_prefix || v_final_suffix;
END $$;

-- The number of sequences that have a set bit in bitmap. propagated_bitmap is its forward propagation.
CREATE FUNCTION count_first_bits(bitmap varbit, propagated_bitmap varbit) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT bit_count(bitmap)::integer
         - count_intersection(bitmap, propagated_bitmap, (bit_count(bitmap) + bit_count(propagated_bitmap))::integer)
$$;

-- Sets the bits of each closed interval. start_bits and end_bits must be nondecreasing. For a bitmap of n bits, fill_digits
-- is n ones followed by n zeros.
CREATE FUNCTION build_interval_bitmap(start_bits integer[], end_bits integer[], fill_digits bytea) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_bitmap_size constant integer := length(fill_digits) / 2;
BEGIN
    RETURN (SELECT encode(string_agg(substr(fill_digits, c_bitmap_size + 1 - greatest(end_bit - start_bit + 1, 0),
                                            next_start_bit - start_bit), ''), 'escape')::varbit
            FROM (SELECT unnest(0 || start_bits), unnest(-1 || end_bits), unnest(start_bits || c_bitmap_size))
                intervals (start_bit, end_bit, next_start_bit));
END $$;

-- Under time constraints, a match is identified by the start of its last element. Among the matches with that start, the one
-- whose earlier elements start latest dominates under every constraint, so a sequence never has more matches than transactions.
-- With window_size, the new item may occur after the element's start, and item_occurrences lists the bits of its transactions.
-- window_ends is set for contiguous patterns, whose next element starts immediately after a window of this one.
CREATE FUNCTION extend_matches(parent_matches matches, element_starts integer[], is_s_extension boolean,
                               item_occurrences integer[], min_gap_starts integer[], max_gap_ends integer[],
                               max_span_ends integer[], window_ends integer[]) RETURNS matches
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_element_ends integer[] := CASE WHEN NOT is_s_extension THEN parent_matches.element_ends END;
    v_max_element_ends integer[] := CASE WHEN is_s_extension THEN parent_matches.max_next_ends
                                         ELSE parent_matches.max_element_ends END;
    v_max_pattern_ends integer[] := parent_matches.max_pattern_ends;
    v_matches matches;
BEGIN
    -- The scalar subqueries flatten their arrays once; width_bucket would otherwise flatten them on every call.
    SELECT array_agg(element_start), array_agg(element_end), array_agg(max_element_end), array_agg(max_pattern_end),
           array_agg(min_gap_starts[element_end]), array_agg(least(max_gap_ends[element_start], max_pattern_end)),
           array_agg(least(max_gap_ends[element_start], max_pattern_end, least(window_ends[element_start], max_element_end) + 1))
               FILTER (WHERE window_ends IS NOT NULL)
    INTO v_matches
    FROM (SELECT element_start,
                 greatest(element_start, v_element_ends[parent_index],
                          item_occurrences[width_bucket(element_start - 1, (SELECT item_occurrences[:])) + 1]) AS element_end,
                 coalesce(v_max_element_ends[parent_index], max_span_ends[element_start]) AS max_element_end,
                 coalesce(v_max_pattern_ends[parent_index], max_span_ends[element_start]) AS max_pattern_end
          FROM (SELECT element_start,
                       width_bucket(element_start, (SELECT (CASE WHEN is_s_extension THEN parent_matches.min_next_starts
                                                                 ELSE parent_matches.element_starts END)[:])) AS parent_index
                FROM (SELECT unnest(element_starts)) unnested (element_start) OFFSET 0) joined OFFSET 0) extended
    WHERE element_end <= max_element_end;
    v_matches.max_next_starts := coalesce(v_matches.max_next_starts, v_matches.max_next_ends);
    RETURN v_matches;
END $$;
