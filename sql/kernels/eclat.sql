-- The mining kernel: the frequent itemsets of two or more items in partitions, for the prefix classes search.prefix_item_ids.
-- It reads no table. It is depth-first Eclat (Zaki, 2000) with an explicit stack, because recursive calls would copy each row
-- once per level. A frame is a prefix and its children, the items that extend it. Each child is intersected with its greater
-- siblings, and the frequent ones become its children.
--
-- status has the one-byte type "char", which stores only the first letter of these values:
--   counted   An itemset and its count. If perfect_extensions is not NULL, the row is compressed (perfect_extensions.sql).
--   pending   Work that remained at the deadline: a class that was not started (one item id), or a frame's prefix plus one
--             child. To resume, pass the classes of all pending rows, and pass their frames as stack_frames.
--   overflow  The last row, if search.max_pattern_count is exceeded. The result is then incomplete.
--
-- Invariants (if search.keep is not 'all', mine_closed_itemsets searches each class, and only 1, 2, 6 and 7 apply):
--   1. The stack is elements 1 .. v_stack_size of the parallel v_stack_ arrays; later elements are stale. Its frames belong to
--      the current class, so it is empty when a class starts.
--   2. v_bit_counts[item_id] = bit_count(v_bitmaps[item_id]). For sparse partitions, a bitmap has one bit per basket of the
--      current class, and only the elements that the class's projection assigned are valid.
--   3. A frame's bitmap is the set of baskets that contain its prefix. Its prefix and children are in ascending order, and each
--      child is greater than the last prefix item, so each itemset is generated once.
--   4. For each child of a frame on the stack, prefix plus child is frequent and has been returned, in this or an earlier call.
--   5. A frame's perfect extensions are in every basket of its prefix, and are disjoint from its prefix and children. All its
--      descendants inherit them. There are none if search.ancestor_pairs is set, because an expansion could contain such a pair.
--   6. v_remaining_count is search.max_pattern_count minus the number of itemsets that the returned rows represent. A negative
--      value means overflow, and it is also set to -1 when one frequent itemset has c_overflow_size items.
--   7. The deadline is checked only between frames, so a frame is either fully processed or fully pending.
CREATE FUNCTION mine_eclat(partitions partition[], search search_parameters, stack_frames stack_frame[] DEFAULT NULL,
                           deadline timestamptz DEFAULT NULL)
RETURNS TABLE (item_ids integer[], count integer, perfect_extensions integer[], status "char")
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_sort = off AS $$
DECLARE
    c_min_count constant bigint := search.min_count;
    c_max_size constant integer := coalesce(search.max_size, 2147483647);
    c_ancestor_pairs constant integer_list[] := search.ancestor_pairs;
    -- The greater item id of each ancestor pair. An itemset without these contains no such pair.
    c_paired_item_ids constant integer[] :=
        ARRAY(SELECT DISTINCT unnest(greater_item_ids) FROM unnest(c_ancestor_pairs) greater_item_ids ORDER BY 1);
    c_overflow_size constant integer := compute_overflow_size(search.max_pattern_count, search.max_size);
    c_is_pruned_search constant boolean := search.keep <> 'all';
    c_is_expired_at_start constant boolean := is_deadline_exceeded(deadline) IS TRUE;
    c_start_time constant timestamptz := clock_timestamp();
    v_remaining_count bigint := search.max_pattern_count;

    -- The dense representation.
    v_bitmaps varbit[] := CASE WHEN NOT c_is_expired_at_start THEN concatenate_bitmaps(partitions) END;
    v_bit_counts integer[] := count_bits(v_bitmaps);
    v_block_unions varbit[] :=
        build_block_unions(v_bitmaps, CASE WHEN c_is_pruned_search THEN 1 ELSE search.prefix_item_ids[1] END);
    v_block_bit_counts integer[] := count_bits(v_block_unions);
    v_region_unions varbit[] := build_block_unions(v_block_unions, array_lower(v_block_unions, 1));
    v_region_bit_counts integer[] := count_bits(v_region_unions);

    -- The sparse representation, which is projected into v_bitmaps for each class.
    v_baskets integer_list[] := CASE WHEN NOT c_is_expired_at_start THEN concatenate_baskets(partitions) END;
    v_tid_lists integer_list[] :=
        build_tid_lists(v_baskets, search.prefix_item_ids[1], search.prefix_item_ids[cardinality(search.prefix_item_ids)]);
    v_projection record;
    v_projected_bitmaps varbit[];

    v_prefix_item_id integer;
    v_last_started_item_id integer := 0;  -- classes with a greater prefix item id have not been started
    v_resumed_frame stack_frame;
    v_row_count integer;

    -- The current frame. v_siblings are its children, of which 1 .. v_last_index are visited.
    v_prefix integer[];
    v_prefix_bitmap varbit;
    v_prefix_perfect_extensions integer[];
    v_siblings integer[];
    v_last_index integer;

    -- The current node: v_prefix plus one of v_siblings. v_children is NULL between nodes.
    v_bitmap varbit;
    v_node_count integer;
    v_item_id integer;
    v_children integer[];
    v_perfect_extensions integer[];

    v_stack_size integer := 0;
    v_stack_prefixes integer_list[];
    v_stack_children integer_list[];
    v_stack_perfect_extensions integer_list[];
    v_stack_bitmaps varbit[];
BEGIN
    PERFORM trace_event('mine_eclat');
    status := 'counted';
    -- Initialization time is excluded, because it could consume all of a short time slice.
    deadline := deadline + (clock_timestamp() - c_start_time);
    <<prefix_classes>>
    FOREACH v_prefix_item_id IN ARRAY search.prefix_item_ids LOOP
        EXIT WHEN c_is_expired_at_start OR is_deadline_exceeded(deadline);
        v_last_started_item_id := v_prefix_item_id;
        v_node_count := coalesce(cardinality(v_tid_lists[v_prefix_item_id]), v_bit_counts[v_prefix_item_id]);
        CONTINUE WHEN v_node_count < c_min_count;
        IF v_baskets IS NULL THEN
            v_bitmap := v_bitmaps[v_prefix_item_id];
            v_siblings := prefilter_extensions(CASE WHEN c_is_pruned_search THEN 0 ELSE v_prefix_item_id END,
                                               cardinality(v_bit_counts), v_bitmap, v_block_unions, v_block_bit_counts,
                                               v_region_unions, v_region_bit_counts, c_min_count);
        ELSE
            -- The shift clears the padding bits.
            v_bitmap := (~make_empty_bitmap(v_node_count)) << (-v_node_count & 7);
            v_projection := project_bitmaps(v_baskets, v_tid_lists[v_prefix_item_id], v_prefix_item_id, c_min_count, NULL);
            v_siblings := coalesce(v_projection.extensions, '{}');
            v_projected_bitmaps := v_projection.bitmaps;
            FOR sibling_index IN 1 .. cardinality(v_siblings) LOOP
                v_bitmaps[v_siblings[sibling_index]] := v_projected_bitmaps[sibling_index];
                v_bit_counts[v_siblings[sibling_index]] := bit_count(v_projected_bitmaps[sibling_index]);
            END LOOP;
        END IF;

        FOREACH v_resumed_frame IN ARRAY coalesce(stack_frames, '{}') LOOP
            CONTINUE WHEN v_resumed_frame.prefix[1] <> v_prefix_item_id;
            v_stack_size := v_stack_size + 1;
            v_stack_prefixes[v_stack_size] := v_resumed_frame.prefix;
            v_stack_children[v_stack_size] := v_resumed_frame.children;
            v_stack_perfect_extensions[v_stack_size] := v_resumed_frame.perfect_extensions;
            v_stack_bitmaps[v_stack_size] := v_bitmap;
            FOREACH v_item_id IN ARRAY v_resumed_frame.prefix[2 :] LOOP
                v_stack_bitmaps[v_stack_size] := v_stack_bitmaps[v_stack_size] & v_bitmaps[v_item_id];
            END LOOP;
        END LOOP;

        IF c_is_pruned_search THEN
            RETURN QUERY
            SELECT * FROM mine_closed_itemsets(v_prefix_item_id, v_bitmap, v_siblings, v_bitmaps, v_bit_counts,
                                               v_stack_prefixes[: v_stack_size], v_stack_children, v_stack_bitmaps, search,
                                               v_remaining_count, deadline);
            -- ROW_COUNT includes pending rows, each of which therefore counts as one itemset.
            GET DIAGNOSTICS v_row_count = ROW_COUNT;
            v_remaining_count := v_remaining_count - v_row_count;
            v_stack_size := 0;
            EXIT WHEN v_remaining_count < 0;
            CONTINUE;
        END IF;

        IF c_max_size < c_overflow_size AND cardinality(v_siblings) + 1 >= c_overflow_size
           AND compute_greedy_itemset_size(v_bitmap, v_siblings, c_paired_item_ids, v_bitmaps, c_min_count)
               >= c_overflow_size THEN
            v_remaining_count := -1;
            EXIT;
        END IF;

        -- The root frame has an empty prefix and a NULL bitmap, so v_bitmap remains that of v_prefix_item_id. Only its first
        -- child, v_prefix_item_id, is visited, and not even that one if the class resumes from stack_frames.
        v_prefix := '{}';
        v_prefix_bitmap := NULL;
        v_prefix_perfect_extensions := NULL;
        v_siblings := v_prefix_item_id || v_siblings;
        v_last_index := (v_stack_size = 0)::integer;
        LOOP
            -- The first child is pushed last and popped first, so that an itemset of c_overflow_size items is found early.
            FOR sibling_index IN REVERSE v_last_index .. 1 LOOP
                v_bitmap := coalesce(v_prefix_bitmap & v_bitmaps[v_siblings[sibling_index]], v_bitmap);
                v_node_count := bit_count(v_bitmap);
                v_perfect_extensions := v_prefix_perfect_extensions;
                FOREACH v_item_id IN ARRAY v_siblings[sibling_index + 1 :] LOOP
                    count := count_intersection(v_bitmap, v_bitmaps[v_item_id], v_node_count + v_bit_counts[v_item_id]);
                    CONTINUE WHEN count < c_min_count OR v_item_id = ANY (c_ancestor_pairs[v_siblings[sibling_index]]::integer[]);
                    IF count = v_node_count AND c_ancestor_pairs IS NULL THEN
                        v_perfect_extensions := v_perfect_extensions || v_item_id;
                    ELSE
                        item_ids := v_prefix || ARRAY[v_siblings[sibling_index], v_item_id];
                        RETURN NEXT;
                        v_children := v_children || v_item_id;
                    END IF;
                END LOOP;

                IF v_perfect_extensions IS NOT NULL THEN
                    v_remaining_count := v_remaining_count
                        - count_compressed_itemsets(cardinality(v_prefix) + 1, cardinality(v_perfect_extensions), c_max_size);
                    EXIT prefix_classes WHEN v_remaining_count < 0;
                    item_ids := v_prefix || v_siblings[sibling_index];
                    count := v_node_count;
                    IF cardinality(v_perfect_extensions) = 1 THEN  -- a single itemset is cheaper to return uncompressed
                        item_ids := insert_sorted(item_ids, v_perfect_extensions[1]);
                    ELSE
                        perfect_extensions := v_perfect_extensions;
                    END IF;
                    RETURN NEXT;
                    perfect_extensions := NULL;
                END IF;
                CONTINUE WHEN v_children IS NULL;
                v_remaining_count := CASE WHEN cardinality(v_prefix) + 2 >= c_overflow_size THEN -1
                                          ELSE v_remaining_count - cardinality(v_children) END;
                EXIT prefix_classes WHEN v_remaining_count < 0;
                IF (cardinality(v_children) > 1 OR v_perfect_extensions IS NOT NULL)
                   AND cardinality(v_prefix) + 2 < c_max_size THEN
                    v_stack_size := v_stack_size + 1;
                    v_stack_prefixes[v_stack_size] := v_prefix || v_siblings[sibling_index];
                    v_stack_children[v_stack_size] := v_children;
                    v_stack_perfect_extensions[v_stack_size] := v_perfect_extensions;
                    v_stack_bitmaps[v_stack_size] := v_bitmap;
                END IF;
                v_children := NULL;
            END LOOP;
            EXIT WHEN v_stack_size = 0;
            EXIT prefix_classes WHEN is_deadline_exceeded(deadline);
            v_prefix := v_stack_prefixes[v_stack_size];
            v_siblings := v_stack_children[v_stack_size];
            v_prefix_perfect_extensions := v_stack_perfect_extensions[v_stack_size];
            v_prefix_bitmap := v_stack_bitmaps[v_stack_size];
            -- The last child has no greater sibling, so it is visited only to return its inherited perfect extensions.
            v_last_index := cardinality(v_siblings) - (v_prefix_perfect_extensions IS NULL)::integer;
            v_stack_size := v_stack_size - 1;
        END LOOP;
    END LOOP;

    IF v_remaining_count < 0 THEN
        RETURN QUERY SELECT NULL::integer[], NULL::integer, NULL::integer[], 'overflow'::"char";
    ELSIF deadline IS NOT NULL THEN
        status := 'pending';
        -- The classes that were not started, their stack_frames, and the stack of the interrupted class.
        RETURN QUERY
        SELECT ARRAY[unnest(slice_after(search.prefix_item_ids, v_last_started_item_id))], NULL::integer, NULL::integer[], status
        UNION ALL
        SELECT f.prefix || unnest(f.children), NULL, f.perfect_extensions, status
        FROM unnest(stack_frames) f WHERE f.prefix[1] > v_last_started_item_id
        UNION ALL
        SELECT v_stack_prefixes[frame_index] || unnest(v_stack_children[frame_index]), NULL,
               v_stack_perfect_extensions[frame_index], status
        FROM generate_series(1, v_stack_size) frame_index;
    END IF;
END $$;
