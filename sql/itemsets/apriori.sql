-- Apriori (Agrawal and Srikant, 1994): a level-wise search. Returns false if the itemsets exceed max_pattern_count.
CREATE FUNCTION mine_apriori(options options, plan execution_plan, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off SET default_statistics_target = 1 AS $$
DECLARE
    v_size integer := 2;
    v_candidate_count bigint;
    v_frequent_count bigint;
    v_is_probed boolean := false;
    v_start_time timestamptz := clock_timestamp();
BEGIN
    IF options.taxonomy IS NULL AND get_required_items(options) IS NULL
       AND compute_item_lower_bound(options.max_size) > max_pattern_count THEN
        RETURN false;
    END IF;
    PERFORM create_candidates(plan);
    PERFORM create_level_tables();

    LOOP
        IF NOT v_is_probed AND is_large_level(v_size) THEN
            v_is_probed := true;
            IF NOT probe_depth_first(options, plan, max_pattern_count) THEN
                RETURN false;
            END IF;
        END IF;
        v_candidate_count := CASE v_size WHEN 2 THEN generate_pair_candidates() ELSE generate_candidates(v_size) END;
        EXIT WHEN v_candidate_count = 0;
        TRUNCATE pg_temp.sqlmine_level_itemsets;
        INSERT INTO pg_temp.sqlmine_level_itemsets
        SELECT row_number() OVER (), candidate_group_id, group_id, g.class_count, item_ids[v_size], count, item_ids
        FROM sum_candidate_counts(plan, only_frequent => true) JOIN pg_temp.sqlmine_groups g USING (group_id)
        WHERE v_size > 2 OR (group_id, item_ids[1], item_ids[2]) NOT IN (SELECT * FROM list_ancestor_pairs())
        LIMIT max_pattern_count + 1;
        GET DIAGNOSTICS v_frequent_count = ROW_COUNT;
        max_pattern_count := max_pattern_count - v_frequent_count;
        IF max_pattern_count < 0
           OR options.taxonomy IS NULL AND compute_level_lower_bound(v_size, options.max_size) > max_pattern_count THEN
            RETURN false;
        END IF;
        INSERT INTO pg_temp.sqlmine_frequent_itemsets SELECT group_id, item_ids, count FROM pg_temp.sqlmine_level_itemsets;
        PERFORM log_level(v_size, v_candidate_count, v_frequent_count, get_seconds_since(v_start_time));
        RAISE NOTICE 'size %: % of % candidates are frequent',
            v_size, format_count(v_frequent_count), format_count(v_candidate_count);

        EXIT WHEN v_size = options.max_size;
        v_start_time := clock_timestamp();
        v_size := v_size + 1;
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION create_level_tables() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('level_itemsets',
        '(id integer, candidate_group_id integer, group_id integer, class_count integer, last_item_id integer, count bigint, '
        'item_ids integer[])');
    PERFORM create_temporary_table('saved_itemsets', '(LIKE pg_temp.sqlmine_frequent_itemsets)');
END $$;

-- Pairs are never materialized: NULL extensions represent every greater item id. Returns the number of pairs.
CREATE FUNCTION generate_pair_candidates() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    v_pair_count bigint;
BEGIN
    WITH candidate_groups AS (
        SELECT group_id, prefix_item_id, item_count - prefix_item_id AS extension_count
        FROM pg_temp.sqlmine_groups, unnest(prefix_item_ids) prefix_item_id
        WHERE prefix_item_id < item_count
    ), inserted AS (
        INSERT INTO pg_temp.sqlmine_candidates (id, group_id, prefix)
        SELECT row_number() OVER (ORDER BY group_id, prefix_item_id), group_id, ARRAY[prefix_item_id] FROM candidate_groups
    )
    SELECT coalesce(sum(extension_count), 0) INTO v_pair_count FROM candidate_groups;
    RETURN v_pair_count;
END $$;

-- Replaces the rows of the candidate table with those of the next level. Returns the number of candidates.
CREATE FUNCTION generate_candidates(size integer) RETURNS bigint
LANGUAGE plpgsql SET join_collapse_limit = 1 AS $$
BEGIN
    ANALYZE pg_temp.sqlmine_level_itemsets (id, candidate_group_id, group_id, last_item_id);
    DELETE FROM pg_temp.sqlmine_candidates WHERE true;

    INSERT INTO pg_temp.sqlmine_candidates (id, group_id, prefix, extensions)
    WITH joined AS MATERIALIZED (
        -- The join step: two frequent itemsets that differ only in their last item form one candidate.
        SELECT a.id, a.group_id, a.class_count, a.item_ids, b.last_item_id
        FROM pg_temp.sqlmine_level_itemsets a
        JOIN pg_temp.sqlmine_level_itemsets b ON b.candidate_group_id = a.candidate_group_id AND b.last_item_id > a.last_item_id
        -- The prune step: the candidate's other subsets must be frequent too, unless they contain no required item.
        -- The pair of last items is the cheapest subset to look up, and at size 3 the only one.
        LEFT JOIN (SELECT group_id, item_ids[1] AS first_item_id, item_ids[2] AS second_item_id
                   FROM pg_temp.sqlmine_frequent_itemsets WHERE cardinality(item_ids) = 2 OFFSET 0) pair
          ON (pair.group_id, pair.first_item_id, pair.second_item_id) = (a.group_id, a.last_item_id, b.last_item_id)
        WHERE pair.first_item_id IS NOT NULL
           OR a.last_item_id > a.class_count
              AND (a.group_id, a.last_item_id, b.last_item_id) NOT IN (SELECT * FROM list_ancestor_pairs())
    ), pruned AS (
        SELECT j.id, j.last_item_id
        FROM (SELECT *, array_remove(item_ids, unnest(item_ids[: size - 2])) AS subset_prefix FROM joined WHERE size > 3) j
        WHERE j.subset_prefix[1] <= j.class_count
          AND NOT EXISTS (SELECT FROM pg_temp.sqlmine_level_itemsets subset
                          WHERE subset.group_id = j.group_id AND subset.item_ids = j.subset_prefix || j.last_item_id)
    )
    SELECT row_number() OVER (ORDER BY l.group_id, l.item_ids), l.group_id, l.item_ids, candidate_group.extensions
    FROM (SELECT id, array_agg(last_item_id) AS extensions FROM joined j
          WHERE NOT EXISTS (SELECT FROM pruned p WHERE (p.id, p.last_item_id) = (j.id, j.last_item_id))
          GROUP BY id) candidate_group
    JOIN pg_temp.sqlmine_level_itemsets l USING (id);

    RETURN (SELECT coalesce(sum(cardinality(extensions)), 0) FROM pg_temp.sqlmine_candidates);
END $$;
