-- The sequence kernel: returns one slice of the patterns that are frequent in events. It reads no table.
--
-- It is a depth-first search over bitmaps (SPAM: Ayres, Flannick, Gehrke and Yiu, 2002). A pattern is an array of extensions: an
-- item id starts a new element (an S-extension), and a negated item id joins the last element (an I-extension). A candidate_trie,
-- which maps patterns to their extensions, replaces candidate generation. Its other keys are patterns with a prefix, which
-- request their match_details: "times", or "gaps", whose value is the length of an antecedent that has the prefix "antecedent".
-- search.prefix_item_ids, if set, lists the items that may come first.
--
-- Two optimizations keep low thresholds fast.
-- - Delegation. An extension costs time proportional to the bitmap size. Once a pattern's descendants have cost as much as a new
--   layout would, a recursive call searches its remaining extensions in only the sequences that contain it.
-- - Equivalent patterns. A pattern with the same search state as an earlier one, its representative, has the same descendants.
--   They are counted, but not searched.
--
-- The status of a row is one of:
-- - counted: a frequent pattern and its count.
-- - equivalent: follows the counted row of the same pattern, and has its representative and descendant_count.
-- - pending: the deadline passed before the pattern was evaluated. A call whose resume_trie leads to it continues from there.
-- - overflow: the search stopped at a limit. Only overflow rows follow. Its descendant_count exceeds max_pattern_count.
-- Every row counts as coalesce(descendant_count, 1) patterns toward max_pattern_count.
--
-- Invariants of the main loop:
-- 1. The stack is the entries 1 .. v_stack_size of v_stack_extensions and v_stack_depths. Depths never decrease toward the top,
--    so the remaining extensions of a pattern are contiguous.
-- 2. A top entry of depth d extends the pattern v_path[: d - 1], and index d - 1 of each per-depth array describes that pattern.
--    Higher indexes are stale.
-- 3. The extension 0 is a sentinel below the extensions of a pattern that may become a representative. The pattern is cached when
--    the sentinel is popped, and only if its descendant count is complete: not if a pattern is pending, and not after a
--    delegation of its own extensions, which removes the sentinel with them.
-- 4. v_resume_depth is the length of the longest prefix of the current pattern that is a key of resume_trie, or -1 without a
--    trie. Those prefixes were already returned, so they are evaluated again, but are never returned, counted or left pending.
-- 5. v_remaining_count is max_pattern_count minus the patterns counted so far, including those of delegating and delegated calls
--    and the descendants of equivalent patterns. It never increases, and is negative exactly when the search overflows.
-- 6. Exactly one slice returns each pattern. A prefix class belongs to slice item_id % slice_count. A class above
--    v_max_unsplit_item_id is divided among all slices by its second extension, and only its one-item pattern follows that rule.
-- 7. Once v_is_deadline_exceeded is set, it stays set, and each remaining entry is returned as pending, except for the prefixes
--    of invariant 4 and the one-item patterns of divided classes, which are expanded first.
CREATE FUNCTION search_sequences(events events, search search_parameters, constraints time_constraints, search_task search_task,
                                 candidate_trie jsonb)
RETURNS TABLE (pattern integer[], count integer, details match_details, representative integer[], descendant_count bigint,
               status "char")
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    c_min_count constant bigint := search.min_count;
    c_max_size constant integer := coalesce(search.max_size, 2147483647);
    c_ancestor_pairs constant integer_list[] := search.ancestor_pairs;
    c_has_constraints constant boolean := constraints.min_gap IS NOT NULL;
    c_has_max_gap constant boolean := constraints.max_gap IS NOT NULL OR constraints.is_contiguous IS TRUE;
    c_has_window constant boolean := constraints.window_size > 0;
    c_overflow_size constant integer := CASE WHEN NOT c_has_max_gap OR search.max_size IS NULL
        THEN compute_overflow_size(search.max_pattern_count, search.max_size) END;
    c_rows_per_sequence constant float8 := cardinality(events.item_ids)::float8 / cardinality(events.sequence_lengths);
    c_slice_count constant integer := search_task.slice_count;
    c_slice_index constant integer := search_task.slice_index;
    c_resume_trie constant jsonb := search_task.resume_trie;
    c_trie_item_ids constant integer[] := list_trie_items(candidate_trie, search_task.resume_trie);
    c_delegation_steps constant bigint := get_setting('delegation_steps')::bigint;
    c_is_traced constant boolean := get_setting('trace_delay') IS NOT NULL;
    c_start_time constant timestamptz := clock_timestamp();
    v_deadline timestamptz := search_task.deadline;
    v_remaining_count bigint := search.max_pattern_count - coalesce(search_task.caller_pattern_count, 0);
    v_is_deadline_exceeded boolean := false;

    v_layout layout := build_layout(events);
    v_has_i_extensions boolean := v_layout.has_multi_item_transactions OR c_has_window IS TRUE;
    v_bitmap_size integer := v_layout.bitmap_size;
    v_forward_masks varbit[] := build_sequence_masks(v_layout.start_bits, v_layout.sequence_lengths, v_bitmap_size, 1);
    v_backward_masks varbit[] := CASE WHEN NOT c_has_constraints
        THEN build_sequence_masks(v_layout.end_bits, v_layout.sequence_lengths, v_bitmap_size, -1) END;
    v_min_gap_starts integer[] := v_layout.min_gap_starts;
    v_max_gap_ends integer[] := v_layout.max_gap_ends;
    v_max_span_ends integer[] := v_layout.max_span_ends;
    v_window_starts integer[] := v_layout.window_starts;
    v_window_ends integer[] := CASE WHEN constraints.is_contiguous
        THEN ARRAY(SELECT width_bucket(generate_subscripts(v_window_starts, 1), (SELECT v_window_starts[:]))) END;
    -- The transactions that are more than min_gap after the previous one.
    v_gap_mask varbit := CASE WHEN constraints.is_contiguous AND constraints.min_gap > 0 THEN make_bitmap(
        ARRAY(SELECT bit + 1 FROM generate_subscripts(v_min_gap_starts, 1) bit WHERE v_min_gap_starts[bit] = bit + 1),
        v_bitmap_size) END;
    v_ticks float8[] := CASE WHEN events.ticks IS NOT NULL THEN v_layout.ticks END;
    v_start_bits integer[] := v_layout.start_bits;
    v_fill_digits bytea := CASE WHEN c_has_constraints THEN (repeat('1', v_bitmap_size) || repeat('0', v_bitmap_size))::bytea END;
    v_item record;
    v_occurrence_bits integer[];

    -- Indexed by item id, and constant during the main loop. NULL for an item with fewer than min_count occurrences.
    v_item_bitmaps varbit[];               -- where an element that contains the item may start
    v_predecessor_bitmaps varbit[];        -- without time constraints: the transactions that precede one of its occurrences
    v_item_occurrences integer_list[];     -- with window_size: the bits of its transactions
    v_mean_remaining_counts float8[];      -- the mean number of transactions after an occurrence
    v_is_repeated boolean[];               -- whether one sequence may have several bits in its bitmap
    v_item_bit_counts integer[];
    v_predecessor_bit_counts integer[];
    -- Unions of 8 and of 64 item bitmaps, for prefilter_extensions.
    v_block_bitmaps varbit[];
    v_block_bit_counts integer[];
    v_region_bitmaps varbit[];
    v_region_bit_counts integer[];

    v_stack_extensions integer[];
    v_stack_depths integer[];
    v_stack_size integer;
    v_depth integer;
    v_extension integer;
    v_resume_depth integer := CASE WHEN c_resume_trie IS NULL THEN -1 ELSE 0 END;
    v_trie_extensions integer[];           -- the result of the latest lookup in a trie
    v_max_unsplit_item_id integer;         -- NULL if there is only one slice

    -- Indexed by depth.
    v_path integer[];
    v_start_bitmaps varbit[];              -- where the last element starts
    v_next_start_bitmaps varbit[];         -- where the next element may start
    v_path_matches matches[];
    v_first_bits integer_list[];           -- with details: the set bits of v_first_start_bitmap
    v_s_extensions integer_list[];         -- the item ids that are frequent in a next element
    v_i_extensions integer_list[];         -- the item ids that are frequent in the last element
    v_delegation_thresholds bigint[];      -- the v_remaining_count at which the remaining extensions are delegated
    v_state_digests bytea[];               -- a digest of all the state that determines the descendants
    v_initial_remaining_counts bigint[];   -- v_remaining_count before the first descendant

    -- The current pattern.
    v_start_bitmap varbit;
    v_next_start_bitmap varbit;
    v_first_start_bitmap varbit;           -- the first bit of v_start_bitmap in each sequence
    v_matches matches;
    v_antecedent_depth integer;
    v_candidates integer[];
    v_projected_events events;

    -- A direct-mapped cache of representatives, indexed by slot.
    v_slot integer;
    v_cached_digests bytea[];
    v_cached_patterns integer_list[];
    v_cached_descendant_counts bigint[];
BEGIN
    status := 'counted';
    -- This is inline because a function would copy all the bitmaps on return.
    FOR v_item IN
        SELECT * FROM list_item_bits(events.item_ids, events.transaction_ids, v_layout.transaction_bits,
                                     v_layout.remaining_transaction_counts)
        WHERE cardinality(bits) >= c_min_count AND item_id > 0 AND (c_trie_item_ids IS NULL OR item_id = ANY (c_trie_item_ids))
    LOOP
        v_start_bitmap := make_bitmap(v_item.bits, v_bitmap_size);
        v_mean_remaining_counts[v_item.item_id] := v_item.mean_remaining_count;
        v_predecessor_bitmaps[v_item.item_id] := CASE WHEN NOT c_has_constraints
            THEN propagate_bits(v_start_bitmap, v_backward_masks, -1) END;
        v_is_repeated[v_item.item_id] :=
            c_has_constraints OR bit_count(v_start_bitmap & v_predecessor_bitmaps[v_item.item_id]) > 0;
        IF c_has_window THEN
            v_occurrence_bits := list_set_bits(v_start_bitmap);
            v_item_occurrences[v_item.item_id] := v_occurrence_bits;
            v_start_bitmap := build_interval_bitmap(ARRAY(SELECT v_window_starts[unnest(v_occurrence_bits)]), v_occurrence_bits,
                                                    v_fill_digits);
        END IF;
        v_item_bitmaps[v_item.item_id] := v_start_bitmap;
    END LOOP;
    v_item_bit_counts := count_bits(v_item_bitmaps);
    v_predecessor_bit_counts := count_bits(v_predecessor_bitmaps);
    v_block_bitmaps := build_block_unions(v_item_bitmaps, 1);
    v_block_bit_counts := count_bits(v_block_bitmaps);
    v_region_bitmaps := build_block_unions(v_block_bitmaps, 0);
    v_region_bit_counts := count_bits(v_region_bitmaps);
    IF search_task.caller_pattern_count IS NULL THEN  -- every time slice repeats the setup, so the search must amortize it
        v_deadline := v_deadline + 3 * (clock_timestamp() - c_start_time);
    END IF;

    -- The most frequent items, which have the highest ids, cause most of the work, so their classes are divided among all slices.
    v_max_unsplit_item_id := CASE WHEN c_slice_count > 1 THEN array_upper(v_item_bit_counts, 1) - 8 * c_slice_count END;
    v_trie_extensions := (coalesce(c_resume_trie, candidate_trie) ->> '{}')::integer[];
    v_trie_extensions := coalesce(v_trie_extensions, search.prefix_item_ids);
    -- Items with many transactions after them are popped first, so that a long pattern, which proves an overflow, is found early.
    v_stack_extensions := ARRAY(
        SELECT item_id FROM generate_subscripts(v_item_bit_counts, 1) item_id
        WHERE v_item_bit_counts[item_id] > 0 AND (item_id % c_slice_count = c_slice_index OR item_id > v_max_unsplit_item_id)
          AND (v_trie_extensions IS NULL OR item_id IN (SELECT unnest(v_trie_extensions)))
        ORDER BY v_mean_remaining_counts[item_id], item_id DESC);
    v_stack_size := cardinality(v_stack_extensions);
    v_stack_depths := array_fill(1, ARRAY[v_stack_size]);
    WHILE v_stack_size > 0 AND v_remaining_count >= 0 LOOP
        v_extension := v_stack_extensions[v_stack_size];
        v_depth := v_stack_depths[v_stack_size];
        IF v_extension = 0 THEN  -- the sentinel (invariant 3)
            v_stack_size := v_stack_size - 1;
            CONTINUE WHEN v_is_deadline_exceeded;
            v_slot := get_state_slot(v_state_digests[v_depth - 1]);
            v_cached_digests[v_slot] := v_state_digests[v_depth - 1];
            v_cached_patterns[v_slot] := v_path[: v_depth - 1];
            v_cached_descendant_counts[v_slot] := v_initial_remaining_counts[v_depth - 1] - v_remaining_count;
            CONTINUE;
        ELSIF v_remaining_count <= v_delegation_thresholds[v_depth - 1] AND NOT v_is_deadline_exceeded THEN
            v_delegation_thresholds[v_depth - 1] := NULL;  -- at most one attempt per pattern
            v_projected_events := project_events(events, v_layout, v_start_bitmaps[v_depth - 1]);
            IF v_projected_events.item_ids IS NOT NULL THEN
                PERFORM trace_event('delegation');
                v_candidates := v_stack_extensions[array_position(v_stack_depths, v_depth) : v_stack_size];
                v_stack_size := v_stack_size - cardinality(v_candidates);
                FOR pattern, count, details.occurrence_count, details.followed_count, details.ticks, representative,
                    descendant_count, status
                IN
                    SELECT d.pattern, d.count, (d.details).*, d.representative, d.descendant_count, d.status
                    FROM search_sequences(v_projected_events, search, constraints, ROW(1, 0,
                        CASE WHEN v_resume_depth >= v_depth - 1 THEN c_resume_trie ELSE '{}' END
                            || build_resume_trie(v_path[: v_depth - 1], v_candidates),
                        search.max_pattern_count - v_remaining_count, v_deadline), candidate_trie) d
                LOOP
                    v_remaining_count := v_remaining_count - coalesce(descendant_count, 1);
                    v_is_deadline_exceeded := v_is_deadline_exceeded OR status = 'pending';
                    RETURN NEXT;
                END LOOP;
                -- RETURN NEXT below requires the output variables of a counted row.
                representative := NULL;
                descendant_count := NULL;
                status := 'counted';
                CONTINUE;
            END IF;
        END IF;
        v_stack_size := v_stack_size - 1;
        v_path[v_depth] := v_extension;
        IF v_resume_depth >= v_depth - 1 THEN
            v_trie_extensions := (c_resume_trie ->> v_path[: v_depth]::text)::integer[];
            v_resume_depth := v_depth - (v_trie_extensions IS NULL)::integer;
        END IF;
        -- A pattern can be pending only if all its descendants belong to this call (invariant 7).
        IF (v_is_deadline_exceeded OR is_deadline_exceeded(v_deadline)) AND v_depth > v_resume_depth
           AND (v_depth = 1 AND v_extension > v_max_unsplit_item_id) IS NOT TRUE THEN
            v_is_deadline_exceeded := true;
            RETURN QUERY SELECT v_path[: v_depth], NULL::integer, details, representative, 0::bigint, 'pending'::"char";
            CONTINUE;
        END IF;

        v_start_bitmap := CASE WHEN v_depth = 1 THEN v_item_bitmaps[v_extension]
                               WHEN v_extension > 0 THEN v_next_start_bitmaps[v_depth - 1] & v_item_bitmaps[v_extension]
                               ELSE v_start_bitmaps[v_depth - 1] & v_item_bitmaps[-v_extension] END;
        CONTINUE WHEN v_start_bitmap IS NULL;
        -- Without a window, v_start_bitmap is already exact, and the matches are needed only to extend the pattern.
        IF c_has_constraints AND (c_has_window OR v_depth < c_max_size) THEN
            v_matches := extend_matches(v_path_matches[v_depth - 1], list_set_bits(v_start_bitmap), v_extension > 0,
                                        v_item_occurrences[abs(v_extension)], v_min_gap_starts, v_max_gap_ends, v_max_span_ends,
                                        v_window_ends);
            CONTINUE WHEN v_matches.element_starts IS NULL;
            v_path_matches[v_depth] := v_matches;
            v_start_bitmap := CASE WHEN c_has_window THEN make_bitmap(v_matches.element_starts, v_bitmap_size)
                                   ELSE v_start_bitmap END;
        END IF;
        v_next_start_bitmap := CASE WHEN v_is_repeated[abs(v_extension)] OR v_depth = 1
            THEN propagate_bits(v_start_bitmap, v_forward_masks, 1) END;
        v_first_start_bitmap := coalesce(v_start_bitmap # (v_start_bitmap & v_next_start_bitmap), v_start_bitmap);
        count := bit_count(v_first_start_bitmap);
        CONTINUE WHEN count < c_min_count;

        pattern := v_path[: v_depth];
        v_remaining_count := v_remaining_count - (v_depth > v_resume_depth)::integer;
        IF v_depth >= least(c_overflow_size, 1001) AND candidate_trie IS NULL
           AND is_overflow_proven(pattern, c_overflow_size, c_has_max_gap) THEN
            v_remaining_count := -1;
        END IF;
        EXIT WHEN v_remaining_count < 0;
        IF candidate_trie IS NOT NULL THEN
            -- Without constraints, the gaps of a pattern's descendants need its first matches.
            v_first_bits[v_depth] := CASE WHEN candidate_trie ?| ARRAY['times' || pattern::text, 'gaps' || pattern::text,
                                                                       'antecedent' || pattern::text]
                                          THEN list_set_bits(v_first_start_bitmap) END;
            v_antecedent_depth := (candidate_trie ->> ('gaps' || pattern::text))::integer;
            details := CASE
                WHEN v_depth <= v_resume_depth THEN NULL
                WHEN candidate_trie ? ('times' || pattern::text)
                    THEN trace_first_matches(pattern, v_path_matches, v_first_bits[v_depth], v_ticks)
                WHEN v_antecedent_depth IS NULL THEN ROW(cardinality(v_matches.element_starts), NULL, NULL)::match_details
                WHEN c_has_constraints
                    THEN describe_constrained_matches(v_path_matches[v_antecedent_depth], v_matches, v_start_bits, v_ticks)
                ELSE describe_first_matches(v_first_bits[v_antecedent_depth], v_first_bits[v_depth], v_ticks) END;
        END IF;
        IF v_depth > v_resume_depth AND (v_depth > 1 OR v_extension % c_slice_count = c_slice_index) THEN
            RETURN NEXT;
        END IF;
        CONTINUE WHEN v_depth = c_max_size;

        IF c_has_constraints THEN
            v_next_start_bitmap := build_interval_bitmap(v_matches.min_next_starts, v_matches.max_next_starts, v_fill_digits);
            v_next_start_bitmap := coalesce(v_next_start_bitmap & v_gap_mask, v_next_start_bitmap);
        END IF;
        IF candidate_trie IS NOT NULL THEN
            v_candidates := coalesce((candidate_trie ->> pattern::text)::integer[], '{}');
        ELSE
            -- A pattern's frequent S-extensions are a subset of its parent's, except after an S-extension under max_gap.
            -- Extensions of the maximum size are filtered only by an upper bound, because popping them counts them exactly.
            v_candidates := CASE WHEN v_depth = 1 OR (c_has_max_gap AND v_extension > 0)
                THEN prefilter_extensions(0, array_upper(v_item_bit_counts, 1), v_next_start_bitmap, v_block_bitmaps,
                                          v_block_bit_counts, v_region_bitmaps, v_region_bit_counts, c_min_count)
                ELSE v_s_extensions[v_depth - 1] END;
            v_s_extensions[v_depth] := CASE WHEN c_has_constraints
                THEN filter_frequent_items(v_next_start_bitmap, v_candidates, v_item_bitmaps, v_item_bit_counts,
                                           CASE WHEN v_depth + 1 < c_max_size THEN v_is_repeated END,
                                           v_forward_masks, c_min_count)
                ELSE filter_frequent_items(v_first_start_bitmap, v_candidates, v_predecessor_bitmaps, v_predecessor_bit_counts,
                                           NULL, NULL, c_min_count) END;
            -- The item ids of an element are ascending, so each element is generated once.
            v_candidates := CASE WHEN NOT v_has_i_extensions THEN '{}'
                WHEN v_depth = 1
                THEN prefilter_extensions(v_extension, array_upper(v_item_bit_counts, 1), v_start_bitmap, v_block_bitmaps,
                                          v_block_bit_counts, v_region_bitmaps, v_region_bit_counts, c_min_count)
                ELSE slice_after(CASE WHEN v_extension > 0 THEN v_s_extensions[v_depth - 1] ELSE v_i_extensions[v_depth - 1] END,
                                 abs(v_extension)) END;
            IF c_ancestor_pairs IS NOT NULL THEN
                v_candidates := ARRAY(SELECT item_id FROM unnest(v_candidates) item_id
                                      WHERE item_id <> ALL (c_ancestor_pairs[abs(v_extension)]::integer[]));
            END IF;
            v_i_extensions[v_depth] := filter_frequent_items(v_start_bitmap, v_candidates, v_item_bitmaps, v_item_bit_counts,
                                                             CASE WHEN v_depth + 1 < c_max_size THEN v_is_repeated END,
                                                             v_forward_masks, c_min_count);
            CONTINUE WHEN v_s_extensions[v_depth] = '{}' AND v_i_extensions[v_depth] = '{}';
            v_candidates := ARRAY(
                SELECT extension
                FROM (SELECT unnest(v_s_extensions[v_depth])
                      UNION ALL SELECT -unnest(v_i_extensions[v_depth])) extensions (extension)
                ORDER BY extension < 0, v_mean_remaining_counts[extension], extension);

            -- Short patterns are seldom equivalent, and their extensions may belong to other slices.
            IF v_depth > greatest(v_resume_depth, 2) THEN
                v_state_digests[v_depth] := sha256(record_send(ROW(
                    v_start_bitmap, v_s_extensions[v_depth], v_i_extensions[v_depth], v_matches.max_pattern_ends,
                    CASE WHEN c_has_window THEN v_matches END, search.max_size - v_depth)));
                v_slot := get_state_slot(v_state_digests[v_depth]);
                IF v_cached_digests[v_slot] = v_state_digests[v_depth] THEN
                    IF c_is_traced THEN
                        PERFORM trace_event('equivalent_pattern');
                    END IF;
                    v_remaining_count := v_remaining_count - v_cached_descendant_counts[v_slot];
                    RETURN QUERY SELECT pattern, NULL::integer, details, v_cached_patterns[v_slot]::integer[],
                                        v_cached_descendant_counts[v_slot], 'equivalent'::"char";
                    CONTINUE;
                END IF;
                v_initial_remaining_counts[v_depth] := v_remaining_count;
                v_stack_size := v_stack_size + 1;
                v_stack_extensions[v_stack_size] := 0;
                v_stack_depths[v_stack_size] := v_depth + 1;
            END IF;
        END IF;
        -- The depth counts as cost already incurred, because a long pattern predicts many descendants.
        v_delegation_thresholds[v_depth] := CASE WHEN v_depth > v_resume_depth OR search_task.caller_pattern_count IS NULL
            THEN v_remaining_count + v_depth - coalesce(c_delegation_steps, estimate_break_even_steps(
                count, c_rows_per_sequence, array_upper(v_item_bit_counts, 1), v_bitmap_size, c_has_constraints)) END;
        v_start_bitmaps[v_depth] := v_start_bitmap;
        v_next_start_bitmaps[v_depth] := coalesce(
            v_next_start_bitmap, CASE WHEN 0 < ANY (v_candidates) THEN propagate_bits(v_start_bitmap, v_forward_masks, 1) END);
        FOREACH v_extension IN ARRAY v_candidates LOOP
            -- Skips the extensions of other slices (invariant 6), and those that resume_trie does not list.
            CONTINUE WHEN v_depth = 1 AND v_path[1] > v_max_unsplit_item_id
                          AND (abs(v_extension) + v_path[1]) % c_slice_count <> c_slice_index
                       OR v_depth = v_resume_depth AND v_extension <> ALL (v_trie_extensions);
            v_stack_size := v_stack_size + 1;
            v_stack_extensions[v_stack_size] := v_extension;
            v_stack_depths[v_stack_size] := v_depth + 1;
        END LOOP;
    END LOOP;

    IF v_remaining_count < 0 THEN
        RETURN QUERY
        SELECT pattern, NULL::integer, details, representative, search.max_pattern_count + 1, 'overflow'::"char";
    END IF;
END $$;
