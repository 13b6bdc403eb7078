-- Decodes each itemset once, into pg_temp.sqlmine_itemsets, from which rules read their antecedents and consequents.
--
-- An itemset's key is the XOR of its items' keys, so the key of a subset costs one operation and
-- rules join on integers. The keys are checked to be distinct, which makes those joins exact.

CREATE FUNCTION compute_item_key(group_id integer, item_id integer, seed bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hashint4extended(item_id, seed << 32 | group_id);

CREATE FUNCTION decode_itemsets(options options, source source_description) RETURNS void
LANGUAGE plpgsql SET default_statistics_target = 1 AS $$
DECLARE
    v_itemset_count bigint;
BEGIN
    -- The table is shared even for a small input, which may have many rules: the parallel workers that generate them read it.
    PERFORM create_shared_table('itemsets', format(
        'key bigint, count bigint, basket_count bigint, group_id integer, item_ids integer[], items %s, is_selected boolean, '
        'categories integer[], value numeric, customer_count bigint',
        format_column_type(source.item, is_array => true)));
    EXECUTE format($q$
        SELECT store_decoded_itemsets(array_agg(item ORDER BY sort_index),
                                      array_agg(compute_item_key(group_id, item_id, $1) ORDER BY sort_index),
                                      array_agg(sort_index ORDER BY group_id, item_id), $2)
        FROM (SELECT *, row_number() OVER (ORDER BY group_id, item %s)::integer AS sort_index
              FROM (SELECT group_id, unnest(items) AS item, generate_subscripts(items, 1) AS item_id
                    FROM pg_temp.sqlmine_groups) encoded_items) sorted_items$q$, (source.item).declared_collation)
    INTO v_itemset_count USING get_run_seed(), coalesce(options.min_size, 1);

    IF (SELECT count(DISTINCT key) FROM pg_temp.sqlmine_itemsets) < v_itemset_count THEN
        RAISE serialization_failure
        USING MESSAGE = 'hash collision: two itemsets have the same 64-bit key', HINT = 'Retry the call, which uses a new seed.';
    END IF;
    EXECUTE format('ANALYZE %s (key)', get_work_table('itemsets'));
    PERFORM log_stage('decode', 'decoded the itemsets');
END $$;

-- dictionary and keys list the items of all groups in sort order, and sort_indexes maps each item id to its index in them.
-- Subscripting a text array takes constant time only if the array is a variable in a generic plan. Returns the row count.
CREATE FUNCTION store_decoded_itemsets(dictionary anyarray, keys bigint[], sort_indexes integer[], min_size integer)
RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_mergejoin = off AS $$
DECLARE
    v_row_count bigint;
BEGIN
    INSERT INTO pg_temp.sqlmine_itemsets
    SELECT decoded.key, f.count, g.basket_count, group_id, f.item_ids, decoded.items,
           f.item_ids[1] <= g.class_count AND cardinality(f.item_ids) >= min_size
    FROM pg_temp.sqlmine_frequent_itemsets f
    JOIN (SELECT group_id, basket_count, coalesce(class_count, item_count) AS class_count,
                 (sum(item_count) OVER (ORDER BY group_id))::integer - item_count AS group_offset
          FROM pg_temp.sqlmine_groups WHERE item_count > 0) g USING (group_id),
    LATERAL (SELECT bit_xor(keys[sort_index]), array_agg(dictionary[sort_index])
             FROM (SELECT sort_indexes[group_offset + unnest(f.item_ids)] ORDER BY 1) sorted (sort_index)) decoded (key, items);
    GET DIAGNOSTICS v_row_count = ROW_COUNT;
    RETURN v_row_count;
END $$;

-- Sets each itemset's categories, for the option across. By default a category maps to itself, and any other item to its parents.
-- With across_level, a node maps to the nodes at that level above its leaves, or to their roots if the taxonomy is not that deep.
CREATE FUNCTION mark_categories(options options, source source_description) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    EXECUTE format($q$
        WITH RECURSIVE leaf_edges AS (
            SELECT * FROM pg_temp.sqlmine_taxonomy edge
            WHERE NOT EXISTS (SELECT FROM pg_temp.sqlmine_taxonomy WHERE ARRAY[parent] = ARRAY[edge.child])
        ), traversal (leaf, node, level) AS (
            SELECT child, parent, 1 FROM leaf_edges
            UNION SELECT leaf, coalesce(parent, node), CASE WHEN parent IS NULL THEN $1 ELSE level + 1 END
                  FROM traversal LEFT JOIN pg_temp.sqlmine_taxonomy ON ARRAY[child] = ARRAY[node] WHERE level < $1
        ), item_categories AS (
            SELECT item, dense_rank() OVER (ORDER BY category)::integer AS category_id
            FROM (SELECT leaf, node FROM traversal WHERE level = coalesce($1, 1)
                  UNION SELECT parent, parent FROM pg_temp.sqlmine_taxonomy WHERE $1 IS NULL
                  UNION SELECT ancestor, node FROM traversal JOIN pg_temp.sqlmine_ancestors ON ARRAY[item] = ARRAY[leaf]
                        WHERE level = $1) pairs (item, category)
        )
        UPDATE pg_temp.sqlmine_itemsets i SET categories = itemset_categories.categories
        FROM (SELECT key, array_agg(category_id) AS categories
              FROM (SELECT key, unnest(items) %s AS item FROM pg_temp.sqlmine_itemsets) member
              JOIN item_categories ON ARRAY[item_categories.item] = ARRAY[member.item] GROUP BY key) itemset_categories
        WHERE itemset_categories.key = i.key$q$, (source.item).fast_collation)
    USING options.across_level;
END $$;

-- For itemsets, across requires several items, with no category common to all of them.
CREATE FUNCTION deselect_itemsets_within_category() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_itemsets SET is_selected = false
    WHERE is_selected AND (cardinality(item_ids) = 1 OR EXISTS (
        SELECT FROM unnest(categories) category_id GROUP BY category_id HAVING count(*) = cardinality(item_ids)));
END $$;

CREATE FUNCTION delete_infrequent_itemsets() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM pg_temp.sqlmine_itemsets i USING pg_temp.sqlmine_groups g
    WHERE g.group_id = i.group_id AND i.count < g.min_count
$$;
