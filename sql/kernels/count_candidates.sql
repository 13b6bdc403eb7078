-- The counting kernel: the number of baskets in partition_data that contain each candidate, as one row per candidate group.
-- It reads no table. In the dense representation, baskets in deleted_mask count as -1. Each extension's bitmap is XORed with
-- deleted_mask, so one intersection gives (inserted - deleted) plus the prefix's deleted baskets, which are then subtracted.
CREATE FUNCTION count_candidates(partition_data partition, candidates candidates, deleted_mask varbit)
RETURNS TABLE (candidate_group_id integer, item_ids integer[], counts integer[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_sort = off AS $$
#variable_conflict use_column
DECLARE
    v_candidate_groups candidate_group[] := candidates.candidate_groups;
    v_min_count bigint := candidates.min_count;
    v_bitmaps varbit[] := CASE WHEN partition_data.tid_lists IS NULL THEN partition_data.bitmaps
                               ELSE concatenate_bitmaps(ARRAY[partition_data]) END;
    v_xor_bitmaps varbit[] := CASE WHEN deleted_mask IS NOT NULL THEN ARRAY(SELECT unnest(v_bitmaps) # deleted_mask) END;
    v_bit_counts integer[] := count_bits(coalesce(v_xor_bitmaps, v_bitmaps));
    v_all_item_ids integer[] := ARRAY(SELECT generate_subscripts(v_bitmaps, 1));
    v_baskets integer_list[] := partition_data.baskets;
    v_tid_lists integer_list[];
    v_item_ids_by_class integer_list[];
    v_candidate_group candidate_group;
    v_projected_item_ids integer[];
    v_projected_bitmaps varbit[];
    v_prefix_item_id integer;
    v_cached_prefix integer[] := '{}'::integer[];  -- the prefix of the last candidate group that was counted with bitmaps
    v_cached_bitmaps varbit[];                     -- element n is the bitmap of v_cached_prefix[: n]
    v_mismatch_index integer;
    v_bitmap varbit;
    v_prefix_count integer;
    v_deleted_count integer;
    v_item_id integer;
    v_count integer;
BEGIN
    PERFORM trace_event('count_candidates');
    IF v_baskets IS NOT NULL THEN
        v_tid_lists := build_tid_lists(v_baskets, v_candidate_groups[1].prefix[1],
                                       v_candidate_groups[cardinality(v_candidate_groups)].prefix[1]);
        v_item_ids_by_class := list_item_ids_by_class(v_candidate_groups);
    END IF;

    FOREACH v_candidate_group IN ARRAY v_candidate_groups LOOP
        v_prefix_item_id := v_candidate_group.prefix[1];
        candidate_group_id := v_candidate_group.id;
        IF v_baskets IS NOT NULL THEN
            CONTINUE WHEN v_tid_lists[v_prefix_item_id] = '{}';
            IF v_candidate_group.extensions IS NULL THEN
                RETURN QUERY SELECT v_candidate_group.id, array_agg(e.item_id), array_agg(e.count::integer)
                             FROM count_extensions(v_baskets, v_tid_lists[v_prefix_item_id], v_prefix_item_id, v_min_count) e
                             HAVING count(*) > 0;
                CONTINUE;
            ELSIF v_prefix_item_id IS DISTINCT FROM v_cached_prefix[1] THEN
                v_bitmap := make_empty_bitmap(cardinality(v_tid_lists[v_prefix_item_id]));
                FOREACH v_item_id IN ARRAY v_item_ids_by_class[v_prefix_item_id]::integer[] LOOP
                    v_bitmaps[v_item_id] := v_bitmap;
                    v_bit_counts[v_item_id] := 0;
                END LOOP;
                SELECT * INTO v_projected_item_ids, v_projected_bitmaps
                FROM project_bitmaps(v_baskets, v_tid_lists[v_prefix_item_id], v_prefix_item_id, 1,
                                     v_item_ids_by_class[v_prefix_item_id]);
                FOR item_index IN 1 .. coalesce(cardinality(v_projected_item_ids), 0) LOOP
                    v_bitmaps[v_projected_item_ids[item_index]] := v_projected_bitmaps[item_index];
                    v_bit_counts[v_projected_item_ids[item_index]] := bit_count(v_projected_bitmaps[item_index]);
                END LOOP;
                v_bitmaps[v_prefix_item_id] := ~v_bitmap;
            END IF;
        END IF;

        v_mismatch_index := 1;
        WHILE v_cached_prefix[v_mismatch_index] = v_candidate_group.prefix[v_mismatch_index] LOOP
            v_mismatch_index := v_mismatch_index + 1;
        END LOOP;
        v_cached_prefix := v_candidate_group.prefix;
        FOR depth IN v_mismatch_index .. cardinality(v_cached_prefix) LOOP
            v_cached_bitmaps[depth] :=
                coalesce(v_cached_bitmaps[depth - 1] & v_bitmaps[v_cached_prefix[depth]], v_bitmaps[v_prefix_item_id]);
        END LOOP;
        v_bitmap := v_cached_bitmaps[cardinality(v_cached_prefix)];
        v_prefix_count := bit_count(v_bitmap);
        v_deleted_count :=
            coalesce(count_intersection(v_bitmap, deleted_mask, v_prefix_count + bit_count(deleted_mask)::integer), 0);

        FOREACH v_item_id IN ARRAY coalesce(v_candidate_group.extensions, v_all_item_ids[v_prefix_item_id + 1 :]) LOOP
            v_count := count_intersection(v_bitmap, coalesce(v_xor_bitmaps[v_item_id], v_bitmaps[v_item_id]),
                                          v_prefix_count + v_bit_counts[v_item_id]) - v_deleted_count;
            IF abs(v_count) >= v_min_count THEN
                item_ids := array_append(item_ids, v_item_id);
                counts := array_append(counts, v_count);
            END IF;
        END LOOP;
        IF item_ids IS NOT NULL THEN
            RETURN NEXT;
            item_ids := NULL;
            counts := NULL;
        END IF;
    END LOOP;
END $$;

-- For each prefix class, indexed by its first item id: the other item ids of its candidates, in ascending order.
CREATE FUNCTION list_item_ids_by_class(candidate_groups candidate_group[]) RETURNS integer_list[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET enable_sort = on AS $$
DECLARE
    v_item_ids_by_class integer_list[];
    v_prefix_class record;
BEGIN
    FOR v_prefix_class IN
        SELECT prefix_item_id, array_agg(item_id ORDER BY item_id) AS item_ids
        FROM (SELECT DISTINCT g.prefix[1] AS prefix_item_id, unnest(g.prefix[2:] || g.extensions) AS item_id
              FROM unnest(candidate_groups) g) candidate_items
        GROUP BY prefix_item_id
    LOOP
        v_item_ids_by_class[v_prefix_class.prefix_item_id] := v_prefix_class.item_ids;
    END LOOP;
    RETURN v_item_ids_by_class;
END $$;
