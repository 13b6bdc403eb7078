-- The values of itemsets in one partition. A line is an item id, a basket and the item's value in that basket.

-- Sums the lines of each dictionary item and basket. An item that is in mapped_items counts as each of its mapped_nodes.
CREATE FUNCTION encode_lines(line_items anyarray, line_tids integer[], line_values numeric[], dictionary anyarray,
                             mapped_items anyarray, mapped_nodes anyarray,
                             OUT item_ids integer[], OUT tids integer[], OUT item_values numeric[])
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_nestloop = off SET enable_hashagg = on AS $$
    SELECT array_agg(item_id), array_agg(tid), array_agg(value)
    FROM (SELECT tid, item_id, sum(value) AS value
          FROM (SELECT item_id, unnest(tids) AS tid, unnest(item_values) AS value
                FROM (SELECT item, array_agg(tid) AS tids, array_agg(value) AS item_values
                      FROM (SELECT unnest(line_items), unnest(line_tids), unnest(line_values)) lines (item, tid, value)
                      GROUP BY item) by_item
                LEFT JOIN (SELECT unnest(mapped_items), unnest(mapped_nodes)) item_nodes (item, node)
                    ON ARRAY[item_nodes.item] = ARRAY[by_item.item]
                JOIN (SELECT unnest(dictionary), generate_subscripts(dictionary, 1)) encoded (item, item_id)
                    ON ARRAY[encoded.item] = ARRAY[coalesce(node, by_item.item)]
                ORDER BY 2, 1 DESC) sorted
          GROUP BY tid, item_id ORDER BY tid, item_id DESC) summed
$$;

-- A depth-first search over projected baskets, pruned by the local and subtree utility bounds of EFIM (Zida, Fournier-Viger, Lin,
-- Wu and Tseng, 2017). The lines must be ordered by basket, then by descending item id. A row is a prefix and its extensions.
-- - Without candidate_trie, it returns the itemsets whose value is at least min_value, and some short ones that reach
--   min_listed_value. A row with a NULL prefix means that the former exceed search.max_pattern_count.
-- - candidate_trie maps each prefix to search to the items that follow it in a candidate, all of which are returned.
--
-- The arrays v_item_ids .. v_suffix_values are a stack of entries. An entry is one occurrence of a search node's last item.
-- The entries from its v_starts up to itself are the rest of its basket, which may extend the node. A node appends its
-- children's entries.
-- An entry's suffix value is its own plus the positive values of that rest. A basket adds at least 0 to a bound, since an
-- extension may lack the basket.
--
-- The search uses float8, and the exact sums numeric. They are overloads, because a polymorphic one crashes plpgsql_check.
DO $install$
DECLARE
    c_template constant text := $function$
CREATE FUNCTION search_itemset_values(line_item_ids integer[], line_tids bigint[], line_values {{type}}[],
                                      search search_parameters, min_value {{type}}, min_listed_value {{type}},
                                      candidate_trie jsonb)
RETURNS TABLE (prefix integer[], item_ids integer[], counts bigint[], item_values {{type}}[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_sort = off AS $$
DECLARE
    c_min_count constant bigint := search.min_count;
    c_max_size constant integer := coalesce(search.max_size, 2147483647);
    c_ancestor_pairs constant integer_list[] := search.ancestor_pairs;
    c_last_class constant integer := search.prefix_item_ids[cardinality(search.prefix_item_ids)];
    c_zero constant {{type}} := 0;
    v_remaining_count numeric := search.max_pattern_count;
    v_extra_count integer := 0;

    v_item_ids integer[] := line_item_ids;
    v_values {{type}}[] := line_values;
    v_starts integer[];
    v_prefix_values {{type}}[];
    v_suffix_values {{type}}[];
    v_entry_count integer := cardinality(line_item_ids);

    v_stack_size integer := 1;
    v_stack_prefixes integer_list[] := ARRAY['{}'::integer_list];
    v_stack_entries integer_list[];
    v_stack_entry_counts integer[] := ARRAY[v_entry_count];

    -- The current node, with one array element for each of its baskets.
    v_entries integer[];
    v_node_starts integer[];
    v_node_ends integer[];
    v_node_values {{type}}[];
    v_node_bounds {{type}}[];
    v_node_value {{type}};
    v_allowed_item_ids integer[];
    v_excluded_item_ids integer[];
    v_promising_item_ids integer[];
    v_is_promising boolean[];
    v_child_item_ids integer[];
    v_child_entries tid_list[];
    v_first_child integer;
    v_found_count bigint;
    v_perfect_count bigint;
    v_item_id integer;
    v_start integer;
    v_rest_value {{type}};
BEGIN
    PERFORM trace_event('search_itemset_values');
    SELECT array_agg(first_index), array_agg(last_index), array_agg(c_zero), array_agg(bound)
    INTO v_node_starts, v_node_ends, v_node_values, v_node_bounds
    FROM (SELECT min(index) AS first_index, max(index) AS last_index, sum(greatest(value, c_zero)) AS bound
          FROM (SELECT generate_series(1, v_entry_count), unnest(line_tids), unnest(line_values)) lines (index, tid, value)
          GROUP BY tid) baskets;

    WHILE v_stack_size > 0 AND v_node_starts IS NOT NULL LOOP
        prefix := v_stack_prefixes[v_stack_size];
        v_entries := v_stack_entries[v_stack_size];
        v_entry_count := v_stack_entry_counts[v_stack_size];
        v_stack_size := v_stack_size - 1;
        IF prefix <> '{}' THEN
            SELECT array_agg(v_starts[entry]), array_agg(entry - 1), array_agg(v_prefix_values[entry]),
                   array_agg(greatest(v_prefix_values[entry] + v_suffix_values[entry] - v_values[entry], c_zero)),
                   sum(v_prefix_values[entry])
            INTO v_node_starts, v_node_ends, v_node_values, v_node_bounds, v_node_value
            FROM (SELECT unnest(v_entries)) entries (entry);
        END IF;
        v_allowed_item_ids := (candidate_trie ->> prefix::text)::integer[];
        v_excluded_item_ids := coalesce(c_ancestor_pairs[prefix[cardinality(prefix)]], '{}');

        SELECT array_agg(item_id) FILTER (WHERE is_listed), array_agg(count) FILTER (WHERE is_listed),
               array_agg(value) FILTER (WHERE is_listed), array_agg(item_id) FILTER (WHERE (bound < min_value) IS NOT TRUE),
               count(*) FILTER (WHERE value >= min_value AND is_listed),
               count(*) FILTER (WHERE count = cardinality(v_entries) AND count = 1 AND value >= v_node_value),
               min(item_id) FILTER (WHERE prefix = '{}' OR (subtree_bound < min_value) IS NOT TRUE)
        INTO item_ids, counts, item_values, v_promising_item_ids, v_found_count, v_perfect_count, v_first_child
        FROM (SELECT *, candidate_trie IS NOT NULL OR prefix <> '{}' AND (
                            value >= min_value OR value >= min_listed_value AND cardinality(prefix) < 3 AND v_extra_count < 5000
                        ) AS is_listed
              FROM (SELECT v_item_ids[index] AS item_id, count(*), sum(prefix_value + v_values[index]) AS value,
                           sum(bound) AS bound, sum(greatest(prefix_value + v_suffix_values[index], c_zero)) AS subtree_bound
                    FROM (SELECT generate_series(first_index, last_index) AS index, prefix_value, bound
                          FROM (SELECT unnest(v_node_starts), unnest(v_node_ends), unnest(v_node_values), unnest(v_node_bounds))
                              baskets (first_index, last_index, prefix_value, bound)) lines
                    GROUP BY 1 HAVING count(*) >= c_min_count OFFSET 0) extensions
              WHERE item_id <> ALL (v_excluded_item_ids)
                AND (v_allowed_item_ids IS NULL OR item_id IN (SELECT unnest(v_allowed_item_ids))) OFFSET 0) allowed;
        IF item_ids IS NOT NULL THEN
            RETURN NEXT;
            v_extra_count := v_extra_count + cardinality(item_ids) - v_found_count;
            v_remaining_count := v_remaining_count - v_found_count;
        END IF;
        -- If the node has one basket, adding any of its items that are not negative cannot lower the value.
        IF v_remaining_count < 0 OR v_node_value >= min_value AND v_perfect_count > 10 AND c_ancestor_pairs IS NULL
           AND count_subsets(v_perfect_count, c_max_size - cardinality(prefix)) - v_perfect_count > v_remaining_count THEN
            prefix := NULL;
            RETURN NEXT;
            RETURN;
        END IF;
        CONTINUE WHEN (v_first_child < ANY (v_promising_item_ids) AND cardinality(prefix) + 1 < c_max_size) IS NOT TRUE;
        CONTINUE WHEN candidate_trie IS NOT NULL
            AND NOT candidate_trie ?| ARRAY(SELECT (prefix || unnest(v_promising_item_ids))::text);

        FOREACH v_item_id IN ARRAY v_promising_item_ids LOOP
            v_is_promising[v_item_id] := v_item_id >= v_first_child;
        END LOOP;
        v_stack_entry_counts[v_stack_size + 1] := v_entry_count;
        FOR basket_index IN 1 .. cardinality(v_node_starts) LOOP
            v_start := v_entry_count + 1;
            v_rest_value := c_zero;
            FOR index IN v_node_starts[basket_index] .. v_node_ends[basket_index] LOOP
                CONTINUE WHEN v_is_promising[v_item_ids[index]] IS NOT TRUE;
                v_entry_count := v_entry_count + 1;
                v_item_ids[v_entry_count] := v_item_ids[index];
                v_values[v_entry_count] := v_values[index];
                v_starts[v_entry_count] := v_start;
                v_prefix_values[v_entry_count] := v_node_values[basket_index] + v_values[index];
                v_suffix_values[v_entry_count] := v_rest_value + v_values[index];
                v_rest_value := v_rest_value + greatest(v_values[index], c_zero);
            END LOOP;
        END LOOP;
        FOREACH v_item_id IN ARRAY v_promising_item_ids LOOP
            v_is_promising[v_item_id] := false;
        END LOOP;

        v_start := v_stack_entry_counts[v_stack_size + 1] + 1;
        -- A loop over the query would copy the stack of entries into its cursor.
        SELECT coalesce(array_agg(item_id), '{}'), array_agg(ROW(entries)::tid_list) INTO v_child_item_ids, v_child_entries
        FROM (SELECT v_item_ids[entry] AS item_id, array_agg(entry) AS entries
              FROM (SELECT generate_series(v_start, v_entry_count)) entries (entry)
              GROUP BY 1
              HAVING (sum(greatest(v_prefix_values[entry] + v_suffix_values[entry] - v_values[entry], c_zero))
                      FILTER (WHERE v_starts[entry] < entry) < min_value) IS NOT TRUE
                 AND bool_or(v_starts[entry] < entry)) children;
        FOR child_index IN 1 .. cardinality(v_child_item_ids) LOOP
            v_item_id := v_child_item_ids[child_index];
            CONTINUE WHEN prefix = '{}' AND v_item_id > c_last_class OR NOT candidate_trie ? (prefix || v_item_id)::text;
            v_stack_size := v_stack_size + 1;
            v_stack_prefixes[v_stack_size] := prefix || v_item_id;
            v_stack_entries[v_stack_size] := v_child_entries[child_index].tids;
            v_stack_entry_counts[v_stack_size] := v_entry_count;
        END LOOP;
    END LOOP;
END $$;
$function$;
BEGIN
    EXECUTE render_sql(c_template, '{"type": "float8"}');
    EXECUTE render_sql(c_template, '{"type": "numeric"}');
END $install$;
