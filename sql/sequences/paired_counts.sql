-- For compare: counts the patterns of either data set in both. Returns a query with one row per pattern and both its counts.
CREATE FUNCTION count_patterns_in_both_datasets(run run) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM count_patterns_in_all_sequences(run, (
        SELECT jsonb_object_agg(group_id, trie)
        FROM pg_temp.sqlmine_groups,
             (SELECT build_candidate_trie(array_agg(item_ids::text)) FROM pg_temp.sqlmine_sequential_patterns
              HAVING count(*) > 0) tries (trie)));
    PERFORM store_pattern_texts(run.source, 'SELECT DISTINCT ON (item_ids) group_id, item_ids '
                                            'FROM pg_temp.sqlmine_sequential_patterns ORDER BY item_ids, group_id');
    RETURN $q$
        SELECT p.item_ids, pattern, text, coalesce(a.count, 0) AS count_a, coalesce(b.count, 0) AS count_b,
               group_a.basket_count AS basket_count_a, group_b.basket_count AS basket_count_b
        FROM pg_temp.sqlmine_patterns p
        JOIN pg_temp.sqlmine_groups group_a ON group_a.g1 = 1 JOIN pg_temp.sqlmine_groups group_b ON group_b.g1 = 2
        LEFT JOIN pg_temp.sqlmine_candidate_counts a ON (a.group_id, a.item_ids) = (group_a.group_id, p.item_ids)
        LEFT JOIN pg_temp.sqlmine_candidate_counts b ON (b.group_id, b.item_ids) = (group_b.group_id, p.item_ids)$q$;
END $$;
