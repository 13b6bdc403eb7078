-- Lower bounds on the number of itemsets, which detect an exceeded result limit before the search has counted all levels.

-- A lower bound on the itemsets above level 1. If the baskets that lack each of some items sum to at most
-- basket_count - min_count, every combination of those items is frequent.
CREATE FUNCTION compute_item_lower_bound(max_size integer) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(sum(count_subsets(itemset_size, max_size) - itemset_size), 0)
        FROM (SELECT count(*) AS itemset_size
              FROM (SELECT group_id, basket_count - min_count AS max_absent_count,
                           sum(basket_count - count) OVER (PARTITION BY group_id ORDER BY count DESC, item_ids) AS absent_count
                    FROM pg_temp.sqlmine_frequent_itemsets JOIN pg_temp.sqlmine_groups USING (group_id)) items
              WHERE absent_count <= max_absent_count GROUP BY group_id) by_group);
END $$;

-- A lower bound on the itemsets larger than size. A prefix is frequent with any combination of its perfect extensions,
-- which are the items that occur in all of its baskets.
CREATE FUNCTION compute_level_lower_bound(size integer, max_size integer) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(sum(count_subsets(perfect_extension_count, max_size - size + 1) - perfect_extension_count), 0)
        FROM (SELECT count(*) AS perfect_extension_count
              FROM pg_temp.sqlmine_level_itemsets l
              JOIN pg_temp.sqlmine_frequent_itemsets prefix
                ON (prefix.group_id, prefix.item_ids, prefix.count) = (l.group_id, l.item_ids[: size - 1], l.count)
              WHERE cardinality(prefix.item_ids) = size - 1
              GROUP BY l.candidate_group_id HAVING count(*) > 3) candidate_groups);
END $$;

-- Whether generating and counting a level would take several seconds. Pairs are not materialized, so they cost less.
CREATE FUNCTION is_large_level(size integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF get_setting('apriori_probe_level') IS NOT NULL THEN
        RETURN size = get_setting('apriori_probe_level')::integer;
    END IF;
    RETURN 500000 < CASE size
        WHEN 2 THEN (SELECT sum(class_count::bigint * item_count) / 12 FROM pg_temp.sqlmine_groups)
        ELSE (SELECT sum(itemset_count * (itemset_count - 1) / 2)
              FROM (SELECT count(*) FROM pg_temp.sqlmine_level_itemsets GROUP BY candidate_group_id
                   ) candidate_groups (itemset_count)) END;
END $$;

-- Searches depth first for two time slices, and discards the results. Returns false if they already exceed the limit.
-- max_pattern_count is the remainder of that limit after the levels counted so far.
CREATE FUNCTION probe_depth_first(options options, plan execution_plan, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_saved_count bigint;
    v_is_within_limit boolean;
BEGIN
    IF NOT can_store_bitmaps_in_one_process() THEN
        RETURN true;
    END IF;
    WITH counted AS (DELETE FROM pg_temp.sqlmine_frequent_itemsets WHERE cardinality(item_ids) > 1 RETURNING *)
    INSERT INTO pg_temp.sqlmine_saved_itemsets TABLE counted;
    GET DIAGNOSTICS v_saved_count = ROW_COUNT;
    v_is_within_limit := mine_work_units(options, plan, max_pattern_count + v_saved_count, max_time_slices => 2);
    DELETE FROM pg_temp.sqlmine_frequent_itemsets
    WHERE cardinality(item_ids) > 1 OR status <> 'counted' OR perfect_extensions IS NOT NULL;
    INSERT INTO pg_temp.sqlmine_frequent_itemsets TABLE pg_temp.sqlmine_saved_itemsets;
    TRUNCATE pg_temp.sqlmine_saved_itemsets;
    RETURN v_is_within_limit;
END $$;

-- A lower bound on the itemsets mined so far that pass the options' filters. NULL if no bound is known.
CREATE FUNCTION compute_selected_lower_bound(options options) RETURNS numeric
LANGUAGE plpgsql AS $$
BEGIN
    IF options.routine NOT IN ('mine_itemsets', 'mine_rules') OR NOT has_fixed_threshold(options) OR filters_by_measures(options)
       OR options.keep <> 'all' AND NOT is_pruned_search(options) THEN
        RETURN NULL;
    ELSIF options.keep <> 'all' AND EXISTS (SELECT FROM pg_temp.sqlmine_groups WHERE NOT is_dense) THEN
        -- The search checks every superset only with bitmaps.
        RETURN compute_undominated_lower_bound(options.keep, greatest(2, options.min_size));
    END IF;
    RETURN (
        SELECT coalesce(sum(coalesce(
                   count_compressed_itemsets(cardinality(item_ids), cardinality(perfect_extensions), options.max_size), 1)), 0)
        FROM pg_temp.sqlmine_frequent_itemsets
        WHERE cardinality(item_ids) >= greatest(2, options.min_size) AND status = 'counted');
END $$;
