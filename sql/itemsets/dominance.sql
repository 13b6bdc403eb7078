-- keep => 'closed' and keep => 'maximal'. The search prunes dominated itemsets where possible. Otherwise it mines all itemsets,
-- which are then filtered: rules need every subset's count, max_size or a taxonomy changes which itemsets are closed, and only
-- Data Distribution can prune.

CREATE FUNCTION is_pruned_search(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT options.keep <> 'all' AND options.routine = 'mine_itemsets' AND options.max_size IS NULL AND options.taxonomy IS NULL
           AND options.algorithm IN ('auto', 'data_distribution')
$$;

-- The final check, across prefix classes. An itemset of size 1 can be dominated by any itemset that contains it. Under
-- projection, an itemset that is undominated in its prefix class need only be compared to those with one more leading item id.
CREATE FUNCTION delete_dominated_itemsets(keep text) RETURNS void
LANGUAGE plpgsql SET enable_mergejoin = off SET enable_nestloop = off AS $$
BEGIN
    DELETE FROM pg_temp.sqlmine_frequent_itemsets f
    USING (SELECT group_id, ARRAY[item_id] AS subset, max(count) AS count
           FROM (SELECT group_id, unnest(item_ids) AS item_id, count
                 FROM pg_temp.sqlmine_frequent_itemsets WHERE cardinality(item_ids) > 1) members
           GROUP BY group_id, item_id
           UNION ALL
           SELECT group_id, item_ids[2 :], max(count)
           FROM pg_temp.sqlmine_frequent_itemsets JOIN pg_temp.sqlmine_groups USING (group_id)
           WHERE cardinality(item_ids) > 2 AND NOT is_dense GROUP BY 1, 2) superset
    WHERE superset.group_id = f.group_id AND superset.subset = f.item_ids AND (keep = 'maximal' OR superset.count = f.count);
END $$;

-- A lower bound on the undominated itemsets of an unfinished search. Under projection, an itemset dominates only its suffixes.
-- These have the same last item id, and for keep => 'closed' the same count, but distinct first item ids and distinct sizes.
CREATE FUNCTION compute_undominated_lower_bound(keep text, min_size integer) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(sum(max_itemset_count), 0)
        FROM (SELECT max(itemset_count) AS max_itemset_count
              FROM (SELECT group_id, last_item_id, count, count(*) AS itemset_count
                    FROM (SELECT group_id, item_ids[cardinality(item_ids)], CASE keep WHEN 'closed' THEN count END,
                                 CASE WHEN NOT is_dense THEN item_ids[1] END, cardinality(item_ids)
                          FROM pg_temp.sqlmine_frequent_itemsets JOIN pg_temp.sqlmine_groups USING (group_id)
                          WHERE cardinality(item_ids) >= min_size AND status = 'counted'
                         ) itemsets (group_id, last_item_id, count, first_item_id, size)
                    GROUP BY group_id, last_item_id, count, GROUPING SETS (first_item_id, size)) antichains
              GROUP BY group_id, last_item_id, count) suffix_groups);
END $$;

CREATE FUNCTION deselect_dominated_itemsets(options options) RETURNS void
LANGUAGE plpgsql SET enable_mergejoin = off AS $$
BEGIN
    UPDATE pg_temp.sqlmine_itemsets i SET is_selected = false
    FROM (SELECT key # compute_item_key(group_id, unnest(item_ids), (SELECT get_run_seed())) AS subset_key, count
          FROM pg_temp.sqlmine_itemsets) superset
    WHERE superset.subset_key = i.key AND i.is_selected AND (options.keep = 'maximal' OR superset.count = i.count);
END $$;
