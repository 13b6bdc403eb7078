-- Searches one prefix class of mine_eclat for closed or maximal itemsets, by closure extension (LCM: Uno, Kiyomi and Arimura,
-- 2004). The stack_ parameters are the frames to resume, if any, and follow mine_eclat's stack invariants. At the deadline the
-- frames on the stack are returned as pending rows. The search stops after max_pattern_count + 1 rows.
-- The projection of a sparse partition has no item ids less than prefix_item_id, so there the closure check is incomplete, and
-- delete_dominated_itemsets completes it.
CREATE FUNCTION mine_closed_itemsets(prefix_item_id integer, bitmap varbit, co_occurring_item_ids integer[], bitmaps varbit[],
                                     bit_counts integer[], stack_prefixes integer_list[], stack_children integer_list[],
                                     stack_bitmaps varbit[], search search_parameters, max_pattern_count bigint,
                                     deadline timestamptz)
RETURNS TABLE (item_ids integer[], count integer, perfect_extensions integer[], status "char")
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_min_count constant bigint := search.min_count;
    c_is_maximal constant boolean := search.keep = 'maximal';
    v_stack_size integer := coalesce(cardinality(stack_prefixes), 0);
    v_stack_closure_candidates integer_list[];  -- for each frame: the items outside its prefix that may be frequent with it

    -- The current frame.
    v_prefix integer[] := '{}'::integer[];
    v_prefix_bitmap varbit;
    v_children integer[] := CASE WHEN v_stack_size = 0 THEN ARRAY[prefix_item_id] ELSE '{}' END;
    v_closure_candidates integer[] := co_occurring_item_ids;

    -- The current node: the closure of v_prefix and v_child.
    v_child integer;
    v_frequent_extensions integer[];            -- frequent with the node, but not in its closure
    v_node_children integer[];                  -- the v_frequent_extensions that are greater than v_child
    v_item_id integer;
    v_extension_count integer;
    v_lookahead_bitmap varbit;
BEGIN
    status := 'counted';
    FOR frame_index IN 1 .. v_stack_size LOOP
        v_stack_closure_candidates[frame_index] := ARRAY(SELECT item_id FROM unnest(co_occurring_item_ids) item_id
                                                         WHERE item_id <> ALL (stack_prefixes[frame_index]::integer[]));
    END LOOP;

    LOOP
        <<children>>
        FOREACH v_child IN ARRAY v_children LOOP
            bitmap := coalesce(v_prefix_bitmap & bitmaps[v_child], bitmap);
            count := bit_count(bitmap);
            item_ids := insert_sorted(v_prefix, v_child);
            v_frequent_extensions := '{}';
            FOREACH v_item_id IN ARRAY v_closure_candidates LOOP
                v_extension_count := count_intersection(bitmap, bitmaps[v_item_id], count + bit_counts[v_item_id]);
                IF v_extension_count < c_min_count THEN
                    CONTINUE;
                ELSIF v_extension_count < count THEN
                    v_frequent_extensions := v_frequent_extensions || v_item_id;
                ELSIF v_item_id > v_child THEN
                    item_ids := insert_sorted(item_ids, v_item_id);
                ELSIF v_item_id < v_child THEN
                    CONTINUE children;  -- every itemset in this subtree has a superset with the same count in another subtree
                END IF;
            END LOOP;

            IF cardinality(item_ids) > 1 AND NOT (c_is_maximal AND v_frequent_extensions <> '{}') THEN
                RETURN NEXT;
                max_pattern_count := max_pattern_count - 1;
                IF max_pattern_count < 0 THEN
                    RETURN;
                END IF;
            END IF;
            v_node_children := slice_after(v_frequent_extensions, v_child);
            CONTINUE WHEN v_node_children = '{}';

            IF c_is_maximal THEN
                -- Lookahead: if the node plus all of v_node_children is frequent, no other itemset in this subtree is maximal.
                v_lookahead_bitmap := bitmap;
                FOREACH v_item_id IN ARRAY v_node_children LOOP
                    v_lookahead_bitmap := v_lookahead_bitmap & bitmaps[v_item_id];
                    EXIT WHEN bit_count(v_lookahead_bitmap) < c_min_count;
                END LOOP;
                IF bit_count(v_lookahead_bitmap) >= c_min_count THEN
                    FOREACH v_item_id IN ARRAY trim_array(v_node_children, 1) LOOP
                        item_ids := insert_sorted(item_ids, v_item_id);
                    END LOOP;
                    v_frequent_extensions := trim_array(v_frequent_extensions, cardinality(v_node_children));
                    v_node_children := v_node_children[cardinality(v_node_children) :];
                    bitmap := v_lookahead_bitmap;
                END IF;
            END IF;
            v_stack_size := v_stack_size + 1;
            stack_prefixes[v_stack_size] := item_ids;
            stack_children[v_stack_size] := v_node_children;
            stack_bitmaps[v_stack_size] := bitmap;
            v_stack_closure_candidates[v_stack_size] := v_frequent_extensions;
        END LOOP;
        EXIT WHEN v_stack_size = 0 OR is_deadline_exceeded(deadline);
        v_prefix := stack_prefixes[v_stack_size];
        v_children := stack_children[v_stack_size];
        v_prefix_bitmap := stack_bitmaps[v_stack_size];
        v_closure_candidates := v_stack_closure_candidates[v_stack_size];
        v_stack_size := v_stack_size - 1;
    END LOOP;

    RETURN QUERY
    SELECT stack_prefixes[frame_index] || unnest(stack_children[frame_index]), NULL::integer, perfect_extensions,
           'pending'::"char"
    FROM generate_series(1, v_stack_size) frame_index;
END $$;
