-- Builds the rule options into conditions on a candidate rule r with antecedent a, consequent c and their union u.

-- generator_call is SQL that calls a function of generate.sql.
CREATE FUNCTION build_rule_filter_sql(options options, source source_description, generator_call text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        FROM sqlmine_internal.{{generator_call}} r
        JOIN pg_temp.sqlmine_itemsets a ON a.key = r.antecedent
        JOIN pg_temp.sqlmine_itemsets c ON c.key = r.consequent {{union_join}} {{group_join}}
        WHERE {{conditions}}$q$, jsonb_build_object(
        'generator_call', generator_call,
        'union_join', CASE WHEN list_measure_columns(options) <> '{}'
                           THEN 'JOIN pg_temp.sqlmine_itemsets u ON u.key = r.antecedent # r.consequent' END,
        'group_join', CASE WHEN has_group_dependent_rules(options, source)
                           THEN 'JOIN pg_temp.sqlmine_groups g ON g.group_id = a.group_id' END,
        'conditions', concat_ws(' AND ',
            format('meets_min_ratio(r.count, a.count, %s)', options.min_confidence),
            'cardinality(c.item_ids) <= ' || options.max_consequent,
            'a.items <@ ' || build_item_array_sql(source, options.antecedent_in),
            'c.items <@ ' || build_item_array_sql(source, options.consequent_in),
            CASE WHEN options.across THEN '(a.categories && c.categories) IS NOT TRUE' END,
            'meets_min_ratio(r.count * a.basket_count, a.count * c.count, ' || options.min_lift || ')',
            -- The tolerance covers rounding errors, so that a p-value equal to max_p_value passes.
            'compute_fisher_p_value(r.count, a.count, c.count, a.basket_count)'
                || CASE options.correction WHEN 'bonferroni' THEN ' * g.tested_rule_count' ELSE '' END
                || ' <= ' || options.max_p_value * 1.000000001,
            CASE WHEN options.non_redundant THEN format(
                'NOT is_redundant(a.key, a.item_ids, a.count, c.key, r.count, a.group_id, %s)', get_run_seed()) END)))
$$;

CREATE FUNCTION prepare_rule_filters(options options, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF options.across THEN
        PERFORM mark_categories(options, source);
        PERFORM deselect_itemsets_within_category() WHERE options.routine = 'mine_itemsets';
    END IF;
    IF options.non_redundant THEN
        PERFORM execute_ddl(format('CREATE INDEX ON %s (key)', get_work_table('itemsets')));
    END IF;
END $$;

-- Whether a proper subset of the antecedent predicts the consequent with at least the same confidence. Pass 1 tests the subsets
-- with one item fewer, which usually determine the result. Pass 2 enumerates all subsets.
CREATE FUNCTION is_redundant(antecedent_key bigint, item_ids integer[], antecedent_count bigint, consequent_key bigint,
                             rule_count bigint, group_id integer, seed bigint) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 100000 AS $$
DECLARE
    v_item_id integer;
    v_subset_keys bigint[] := ARRAY[antecedent_key];
BEGIN
    FOR pass_number IN 1 .. least(2, cardinality(item_ids) - 1) LOOP
        FOREACH v_item_id IN ARRAY item_ids LOOP
            IF pass_number = 1 THEN
                IF has_dominating_subset(ARRAY[antecedent_key # compute_item_key(group_id, v_item_id, seed)], consequent_key,
                                        rule_count, antecedent_count) THEN
                    RETURN true;
                END IF;
            ELSE
                v_subset_keys := v_subset_keys
                    || ARRAY(SELECT unnest(v_subset_keys) # compute_item_key(group_id, v_item_id, seed));
            END IF;
        END LOOP;
    END LOOP;
    RETURN cardinality(item_ids) > 2 AND has_dominating_subset(v_subset_keys[2:], consequent_key, rule_count, antecedent_count);
END $$;

-- Whether the confidence of any subset_key => consequent_key is at least rule_count / antecedent_count.
CREATE FUNCTION has_dominating_subset(subset_keys bigint[], consequent_key bigint, rule_count bigint, antecedent_count bigint)
RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest(subset_keys) subset_key
        WHERE (SELECT count FROM pg_temp.sqlmine_itemsets WHERE key = subset_key # consequent_key) * antecedent_count
              >= (SELECT count FROM pg_temp.sqlmine_itemsets WHERE key = subset_key) * rule_count);
END $$;

-- For the Bonferroni correction: counts the candidate rules of each group's selected itemsets that satisfy max_consequent,
-- antecedent_in and consequent_in, regardless of confidence.
CREATE FUNCTION count_tested_rules(options options, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE render_sql($q$
        SELECT set_tested_rule_counts(array_agg(group_id), array_agg(rule_count))
        FROM (SELECT group_id, sum(itemset_count * count_candidate_rules(size, unconstrained_count, consequent_only_count, $1))
                               AS rule_count
              FROM (SELECT group_id, cardinality(item_ids) AS size, unconstrained_count, consequent_only_count,
                           count(*) AS itemset_count
                    FROM pg_temp.sqlmine_itemsets, LATERAL (
                        SELECT count(*) FILTER (WHERE {{can_be_antecedent}} AND {{can_be_consequent}}),
                               count(*) FILTER (WHERE NOT {{can_be_antecedent}}),
                               bool_and({{can_be_antecedent}} OR {{can_be_consequent}})
                        FROM unnest(items) item) item_counts (unconstrained_count, consequent_only_count, is_feasible)
                    WHERE is_selected AND is_feasible GROUP BY 1, 2, 3, 4) itemset_counts
              GROUP BY group_id) rule_counts$q$, jsonb_build_object(
        'can_be_antecedent', coalesce('ARRAY[item] <@ ' || build_item_array_sql(source, options.antecedent_in), 'true'),
        'can_be_consequent', coalesce('ARRAY[item] <@ ' || build_item_array_sql(source, options.consequent_in), 'true')))
    USING options.max_consequent;
    PERFORM log_plan(jsonb_build_object('rules_tested', sum(tested_rule_count))) FROM pg_temp.sqlmine_groups;
END $$;

-- unconstrained_count is the number of the itemset's items that are allowed in both the antecedent and the consequent.
CREATE FUNCTION count_candidate_rules(itemset_size integer, unconstrained_count bigint, consequent_only_count bigint,
                                      max_consequent integer) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN remaining_size < 0 THEN 0
                ELSE count_subsets(unconstrained_count, remaining_size::integer) + (consequent_only_count > 0)::integer END
    FROM (SELECT least(itemset_size - 1, max_consequent) - consequent_only_count) consequent (remaining_size)
$$;
