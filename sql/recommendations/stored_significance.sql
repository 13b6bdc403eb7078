-- Applies the test of rules/significance.sql to single rules of a stored result. It creates no table, so it works read-only.

-- A key that does not depend on the order of the items.
CREATE FUNCTION compute_itemset_text_key(items text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT bit_xor(hashtextextended(item COLLATE "C", 0))::text FROM unnest(items) item
$$;

-- Maps the keys of the most frequent stored itemsets to their counts.
CREATE FUNCTION load_itemset_counts(rules regclass, group_condition text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_itemsets_table constant regclass := find_sibling_table(rules, 'itemsets');
    v_counts jsonb;
BEGIN
    IF c_itemsets_table IS NOT NULL THEN
        EXECUTE format('SELECT jsonb_object_agg(compute_itemset_text_key(items::text[]), count) '
                       'FROM (SELECT items, count FROM %s WHERE %s ORDER BY count DESC LIMIT 200000) itemsets',
                       c_itemsets_table, group_condition)
        INTO v_counts;
    END IF;
    RETURN coalesce(v_counts, '{}');
END $$;

CREATE FUNCTION compute_null_confidence(model null_model, antecedent_count bigint, antecedent_size integer,
                                        consequent_count bigint, consequent_size integer) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT consequent_count / model.basket_count * compute_null_lift(
        model, compute_presence_probabilities(model, antecedent_count, antecedent_size),
        compute_presence_probabilities(model, consequent_count, consequent_size))
$$;

-- A generalization whose counts are not in itemset_counts is not tested.
CREATE FUNCTION is_significant_rule(model null_model, itemset_counts jsonb, antecedent text[], consequent text[],
                                    rule_count bigint, antecedent_count bigint, consequent_count bigint) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_critical_value constant float8 := compute_critical_value(model, cardinality(antecedent || consequent));
    v_null_confidence float8;
    v_item text;
    v_subset_count bigint;
BEGIN
    -- Independence is a weaker null hypothesis, and much cheaper to test.
    IF compute_fisher_p_value(rule_count, antecedent_count, consequent_count, model.basket_count) > c_critical_value THEN
        RETURN false;
    END IF;
    v_null_confidence :=
        compute_null_confidence(model, antecedent_count, cardinality(antecedent), consequent_count, cardinality(consequent));
    IF NOT exceeds_expected_odds(rule_count, antecedent_count, consequent_count, model.basket_count,
                                 compute_odds(v_null_confidence), c_critical_value) THEN
        RETURN false;
    END IF;
    FOREACH v_item IN ARRAY antecedent LOOP
        v_subset_count := (itemset_counts -> compute_itemset_text_key(array_remove(antecedent, v_item)))::bigint;
        CONTINUE WHEN v_subset_count IS NULL;
        IF NOT improves_on_generalization(
            rule_count, antecedent_count, v_null_confidence,
            (itemset_counts -> compute_itemset_text_key(array_remove(antecedent, v_item) || consequent))::bigint, v_subset_count,
            compute_null_confidence(model, v_subset_count, cardinality(antecedent) - 1, consequent_count,
                                    cardinality(consequent)), c_critical_value) THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;
