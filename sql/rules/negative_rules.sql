-- Negative rules: an itemset and an item that co-occur less often than expected under independence.

-- Fills pg_temp.sqlmine_negative_rules, one batch of itemsets at a time. Returns whether the rule count is within max_results.
CREATE FUNCTION find_negative_rules(run run) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_pairs_per_batch constant integer := 1000000;
    c_item_ids constant integer[] := ARRAY(SELECT item_ids[1] FROM pg_temp.sqlmine_itemsets WHERE cardinality(item_ids) = 1);
    c_batch_size constant integer := greatest(1, c_pairs_per_batch / greatest(cardinality(c_item_ids), 1));
    v_rule_count bigint := 0;
BEGIN
    -- A lower bound on the rule count: two items that never co-occur produce two rules, and at most pair_count pairs co-occur.
    IF EXISTS (SELECT FROM pg_temp.sqlmine_groups
               WHERE cardinality(c_item_ids) * (cardinality(c_item_ids) - 1::bigint) - 2 * pair_count
                     > (run.options).max_results) THEN
        RETURN false;
    END IF;
    -- Only bitmaps can count an extension whose item id is lower than those of the prefix.
    PERFORM set_representation(uses_bitmaps => true);
    PERFORM encode_partitions(run);

    PERFORM create_temporary_table('negative_rules', '(antecedent bigint, consequent bigint, count bigint, kind text)');
    FOR batch_offset IN 0 .. (SELECT count(*) - 1 FROM pg_temp.sqlmine_itemsets WHERE cardinality(c_item_ids) > 1)
        BY c_batch_size
    LOOP
        PERFORM load_candidates(run.plan, format(
            'SELECT 0, item_ids, %L::integer[] FROM pg_temp.sqlmine_itemsets ORDER BY item_ids OFFSET %s LIMIT %s',
            c_item_ids, batch_offset, c_batch_size));
        v_rule_count := v_rule_count + store_negative_rules(run.options, run.plan);
        IF v_rule_count > (run.options).max_results THEN
            RETURN false;
        END IF;
    END LOOP;
    PERFORM log_stage('count', 'counted the co-occurrences of each itemset with each item');
    RETURN true;
END $$;

-- A consequent that is in the antecedent needs no separate filter, because its lift is at least 1.
CREATE FUNCTION store_negative_rules(options options, plan execution_plan) RETURNS bigint
LANGUAGE plpgsql SET enable_mergejoin = off SET enable_nestloop = off AS $$
DECLARE
    c_min_confidence constant numeric := options.min_confidence;
    c_max_lift constant numeric := options.max_lift;
    v_rule_count bigint;
BEGIN
    INSERT INTO pg_temp.sqlmine_negative_rules
    SELECT antecedent, consequent, count, unnest(array_remove(ARRAY[
               CASE WHEN meets_min_ratio(antecedent_count - count, antecedent_count, c_min_confidence) THEN 'absence' END,
               CASE WHEN count > 0 AND count * basket_count <= c_max_lift * (antecedent_count * consequent_count)
                    THEN 'exception' END], NULL))
    FROM (SELECT candidate.key AS antecedent, c.key AS consequent, coalesce(co_occurrences.count, 0) AS count,
                 candidate.count AS antecedent_count, c.count AS consequent_count, c.basket_count
          FROM (SELECT candidate_group.id, a.key, a.count, unnest(candidate_group.extensions) AS item_id
                FROM pg_temp.sqlmine_candidates candidate_group
                JOIN pg_temp.sqlmine_itemsets a ON a.item_ids = candidate_group.prefix) candidate
          JOIN pg_temp.sqlmine_itemsets c ON cardinality(c.item_ids) = 1 AND c.item_ids[1] = candidate.item_id
          LEFT JOIN sum_candidate_counts(plan, only_frequent => false) co_occurrences
              ON co_occurrences.candidate_group_id = candidate.id
             AND co_occurrences.item_ids[cardinality(co_occurrences.item_ids)] = candidate.item_id) candidate_rules
    WHERE count * basket_count < antecedent_count * consequent_count;
    GET DIAGNOSTICS v_rule_count = ROW_COUNT;
    RETURN v_rule_count;
END $$;

CREATE FUNCTION build_negative_rules_sql(source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT a.items AS antecedent, c.items AS consequent, r.kind, {{measures}},
               (a.count - r.count) / a.count::float8 AS absence,
               a.count::float8 * c.count / a.basket_count AS expected_count {{antecedent_labels}} {{consequent_labels}}
        FROM pg_temp.sqlmine_negative_rules r
        JOIN pg_temp.sqlmine_itemsets a ON a.key = r.antecedent
        JOIN pg_temp.sqlmine_itemsets c ON c.key = r.consequent$q$, jsonb_build_object(
        'measures', build_rule_measures_sql(),
        'antecedent_labels', build_labels_sql(source, 'a.items', 'antecedent'),
        'consequent_labels', build_labels_sql(source, 'c.items', 'consequent')))
$$;
