-- Builds bitmaps, and the unions of bitmaps that prefilter extensions.

-- bitmap_length is rounded up to a multiple of 8. "bit" is the length coercion function.
CREATE FUNCTION make_empty_bitmap(bitmap_length integer) RETURNS varbit
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN bitmap_length > 0 THEN "bit"(B'0', (bitmap_length + 7) & -8, true)::varbit ELSE B''::varbit END;

-- bit_indexes are zero-based. set_bit copies its argument, so the bitmap is built in chunks. Concatenating chunks also has a
-- cost, so a chunk is sized to receive several bits.
CREATE FUNCTION make_bitmap(bit_indexes integer[], bitmap_length integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_shift integer :=
        least(30, ceil(ln(greatest(2000, bitmap_length * 8::float8 / (cardinality(bit_indexes) + 1))) / ln(2::float8)));
    v_offset_mask integer := (1 << v_shift) - 1;
    v_last_chunk_index integer := (bitmap_length - 1) >> v_shift;
    v_chunks varbit[] :=
        array_fill(CASE WHEN v_last_chunk_index > 0 THEN make_empty_bitmap(v_offset_mask + 1) END,
                   ARRAY[v_last_chunk_index], '{0}');
    v_bit_index integer;
    v_stride integer := 1;
BEGIN
    v_chunks[v_last_chunk_index] := make_empty_bitmap(bitmap_length - (v_last_chunk_index << v_shift));
    FOREACH v_bit_index IN ARRAY bit_indexes LOOP
        v_chunks[v_bit_index >> v_shift] := set_bit(v_chunks[v_bit_index >> v_shift], v_bit_index & v_offset_mask, 1);
    END LOOP;
    WHILE v_stride <= v_last_chunk_index LOOP
        FOR chunk_index IN 0 .. v_last_chunk_index - v_stride BY 2 * v_stride LOOP
            v_chunks[chunk_index] := v_chunks[chunk_index] || v_chunks[chunk_index + v_stride];
        END LOOP;
        v_stride := v_stride * 2;
    END LOOP;
    RETURN v_chunks[0];
END $$;

CREATE FUNCTION count_bits(bitmaps varbit[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_bit_counts integer[];
BEGIN
    FOR bitmap_index IN array_lower(bitmaps, 1) .. array_upper(bitmaps, 1) LOOP
        v_bit_counts[bitmap_index] := bit_count(bitmaps[bitmap_index]);
    END LOOP;
    RETURN v_bit_counts;
END $$;

-- Element n of the result is the union of bitmaps[8n : 8n + 7]. Bitmaps before first_index are skipped.
CREATE FUNCTION build_block_unions(bitmaps varbit[], first_index integer) RETURNS varbit[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_unions varbit[];
BEGIN
    FOR bitmap_index IN first_index .. array_upper(bitmaps, 1) LOOP
        v_unions[bitmap_index / 8] :=
            coalesce(v_unions[bitmap_index / 8] | bitmaps[bitmap_index], v_unions[bitmap_index / 8], bitmaps[bitmap_index]);
    END LOOP;
    RETURN v_unions;
END $$;

-- A superset of the item ids greater than prefix_item_id that are frequent within prefix_bitmap. With many distinct items, most
-- pairs are far below min_count, so one intersection with a union excludes a region (64 item ids) or a block (8 item ids).
CREATE FUNCTION prefilter_extensions(prefix_item_id integer, last_item_id integer, prefix_bitmap varbit,
                                     block_unions varbit[], block_bit_counts integer[],
                                     region_unions varbit[], region_bit_counts integer[], min_count bigint) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_prefix_count integer := bit_count(prefix_bitmap);
    v_block_indexes integer[] := '{}'::integer[];
BEGIN
    FOR region_index IN prefix_item_id / 64 .. array_upper(region_unions, 1) LOOP
        CONTINUE WHEN (count_intersection(prefix_bitmap, region_unions[region_index],
                                          v_prefix_count + region_bit_counts[region_index]) >= min_count) IS NOT TRUE;
        FOR block_index IN greatest(region_index * 8, prefix_item_id / 8) .. region_index * 8 + 7 LOOP
            IF count_intersection(prefix_bitmap, block_unions[block_index],
                                  v_prefix_count + block_bit_counts[block_index]) >= min_count THEN
                v_block_indexes := v_block_indexes || block_index;
            END IF;
        END LOOP;
    END LOOP;
    RETURN ARRAY(SELECT generate_series(greatest(block_index * 8, prefix_item_id + 1), least(block_index * 8 + 7, last_item_id))
                 FROM unnest(v_block_indexes) block_index);
END $$;
