-- Ranks each item's co-occurring items. There can be millions of pairs, of which only a few per item are returned, so the
-- ranking is done in the kernel.

-- For one item, a value that is monotonic in the measure rank_by. A quotient of integers preserves ties.
CREATE FUNCTION compute_pair_score(rank_by text, pair_count float8, item_count float8, related_count float8, basket_count float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN rank_by = 'confidence' THEN pair_count
            WHEN rank_by = 'lift' THEN pair_count / related_count
            WHEN rank_by = 'cosine' THEN pair_count * pair_count / related_count
            ELSE compute_signed_strength(pair_count, pair_count * basket_count / (item_count * related_count)) END;

-- Whether adding basket bitmaps has a lower estimated cost, in nanoseconds, than counting pairs one by one, and needs less than
-- about 128 MB.
CREATE FUNCTION prefers_basket_bitmaps(basket_count float8, item_count float8, occurrence_count float8, pair_count float8)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN pair_count * 200 > occurrence_count * (600 + item_count * 0.55) AND basket_count * item_count < 1e9;

-- For each prefix class, the pairs of its prefix item and a greater item id. Each pair is counted once and listed twice.
CREATE FUNCTION count_pairs_by_projection(baskets integer_list[], search search_parameters)
RETURNS TABLE (item_id integer, related_item_ids integer[], pair_counts integer[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
#variable_conflict use_column
DECLARE
    c_min_count constant bigint := search.min_count;
    v_baskets integer_list[] := baskets;
    v_tid_lists integer_list[] :=
        build_tid_lists(v_baskets, search.prefix_item_ids[1], search.prefix_item_ids[cardinality(search.prefix_item_ids)]);
BEGIN
    RETURN QUERY
    WITH classes AS MATERIALIZED (
        SELECT prefix_item_id, pairs.* FROM unnest(search.prefix_item_ids) prefix_item_id,
        LATERAL (SELECT array_agg(e.item_id) AS item_ids, array_agg(e.count::integer) AS counts
                 FROM count_extensions(v_baskets, v_tid_lists[prefix_item_id], prefix_item_id, c_min_count) e) pairs
        WHERE item_ids IS NOT NULL
    )
    TABLE classes
    UNION ALL
    SELECT item_id, array_agg(prefix_item_id), array_agg(count)
    FROM (SELECT prefix_item_id, unnest(item_ids) AS item_id, unnest(counts) AS count FROM classes) pairs GROUP BY item_id;
END $$;

-- For each prefix item, its pairs with all items, from the sum of its baskets' bitmaps. top_k limits them to the highest counts.
CREATE FUNCTION count_pairs_by_bitmaps(baskets integer_list[], search search_parameters, item_count integer, top_k integer)
RETURNS TABLE (item_id integer, related_item_ids integer[], pair_counts integer[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_tid_lists integer_list[] :=
        build_tid_lists(baskets, search.prefix_item_ids[1], search.prefix_item_ids[cardinality(search.prefix_item_ids)]);
    v_bitmaps varbit[] := ARRAY(SELECT make_bitmap(item_ids, item_count + 1) FROM (SELECT unnest(baskets)) basket (item_ids));
    v_bit_slices varbit[];
BEGIN
    FOREACH item_id IN ARRAY search.prefix_item_ids LOOP
        v_bit_slices := add_bitmaps(v_bitmaps, v_tid_lists[item_id]);
        related_item_ids := list_set_bits(find_highest_sums(v_bit_slices, search.min_count, top_k));
        pair_counts := read_sums(v_bit_slices, related_item_ids);
        RETURN NEXT;
    END LOOP;
END $$;

-- An item may have several rows, in this call and in others. Its per_item highest ranked pairs are among the pairs of those rows.
-- item_ranks maps an item id to the item's rank in the sort order of its type, which breaks ties.
CREATE FUNCTION rank_co_occurring_items(partitions partition[], search search_parameters, uses_bitmaps boolean, per_item integer,
                                        rank_by text, basket_count float8, item_counts bigint[], item_ranks integer[])
RETURNS TABLE (item_id integer, related_item_ids integer[], pair_counts integer[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_sort = off AS $$
BEGIN
    FOR item_id, related_item_ids, pair_counts IN
        SELECT * FROM count_pairs_by_projection(concatenate_baskets(partitions), search) WHERE NOT uses_bitmaps
        UNION ALL
        SELECT * FROM count_pairs_by_bitmaps(concatenate_baskets(partitions), search, cardinality(item_counts),
                                             CASE rank_by WHEN 'confidence' THEN per_item + 1 END) WHERE uses_bitmaps
    LOOP
        IF uses_bitmaps OR cardinality(pair_counts) > per_item THEN
            SELECT array_agg(related_id), array_agg(pair_count) INTO related_item_ids, pair_counts
            FROM (SELECT * FROM (SELECT unnest(related_item_ids), unnest(pair_counts)) pairs (related_id, pair_count)
                  WHERE related_id <> item_id
                  ORDER BY compute_pair_score(rank_by, pair_count, item_counts[item_id], item_counts[related_id], basket_count)
                           DESC, item_ranks[related_id]
                  LIMIT per_item) top_pairs;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
