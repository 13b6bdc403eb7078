-- For each basket, the first candidates whose antecedent it contains and whose item it does not, with each item at most once.
-- A candidate is a rule with one item of its consequent. Candidates are numbered from 0, in rank order, and matched in blocks.
--
-- Within a block, an item has one plane of bits for each position: plane 0 marks the candidates of that item, and plane k those
-- whose antecedent has it at position k. Item 0 is in every basket, and pads the shorter antecedents. So the union of a basket's
-- bitmaps has a candidate's bit in every later plane exactly if the basket contains the antecedent.
-- The first three arrays are parallel and ordered by block; bit_lists gives the bits of each block and item.
CREATE FUNCTION match_candidates(block_ids integer[], item_ids integer[], bit_lists tid_list[], consequent_item_ids integer[],
                                 block_size integer, max_antecedent_size integer, basket_numbers integer[],
                                 baskets integer_list[], per_basket integer)
RETURNS TABLE (basket_number integer, rank integer, candidate_number integer)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c_bit_count constant integer := block_size * (max_antecedent_size + 1);
    v_recommended integer_list[] := array_fill('{}'::integer_list, ARRAY[cardinality(baskets)]);
    v_pending integer[] := ARRAY(SELECT generate_subscripts(baskets, 1));
    v_next_pending integer[];
    v_planes varbit[];
    v_exclusion_masks varbit[];       -- for each item: the complement of its plane 0
    v_union varbit;
    v_matches varbit;
    v_item_id integer;
    v_basket_index integer;
BEGIN
    FOR index IN 1 .. cardinality(block_ids) LOOP
        v_planes[item_ids[index]] := make_bitmap(bit_lists[index].tids, c_bit_count);
        v_exclusion_masks[item_ids[index]] := ~substring(v_planes[item_ids[index]] FOR block_size);
        CONTINUE WHEN block_ids[index + 1] = block_ids[index];

        v_next_pending := '{}';
        FOREACH v_basket_index IN ARRAY v_pending LOOP
            v_union := coalesce(v_planes[0], make_empty_bitmap(c_bit_count));
            FOREACH v_item_id IN ARRAY baskets[v_basket_index]::integer[] LOOP
                v_union := coalesce(v_union | v_planes[v_item_id], v_union);
            END LOOP;
            v_matches := ~substring(v_union FOR block_size);
            FOR plane IN 1 .. max_antecedent_size LOOP
                v_matches := v_matches & substring(v_union FROM plane * block_size + 1 FOR block_size);
            END LOOP;
            FOREACH v_item_id IN ARRAY v_recommended[v_basket_index]::integer[] LOOP
                v_matches := coalesce(v_matches & v_exclusion_masks[v_item_id], v_matches);
            END LOOP;

            basket_number := basket_numbers[v_basket_index];
            rank := cardinality(v_recommended[v_basket_index]);
            WHILE rank < per_basket AND bit_count(v_matches) > 0 LOOP
                candidate_number := block_ids[index] * block_size + strpos(v_matches::text COLLATE "C", '1') - 1;
                rank := rank + 1;
                RETURN NEXT;
                v_item_id := consequent_item_ids[candidate_number + 1];
                v_recommended[v_basket_index] := v_recommended[v_basket_index] || v_item_id;
                v_matches := v_matches & v_exclusion_masks[v_item_id];
            END LOOP;
            IF rank < per_basket THEN
                v_next_pending := v_next_pending || v_basket_index;
            END IF;
        END LOOP;
        v_pending := v_next_pending;
        EXIT WHEN v_pending = '{}';
        v_planes := NULL;
        v_exclusion_masks := NULL;
    END LOOP;
END $$;
