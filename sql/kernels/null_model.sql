-- The null hypothesis for rules: random baskets with the observed basket sizes and item counts. It approximates swap
-- randomization (Gionis, Mannila, Mielikainen and Tsaparas, 2007) in closed form. A basket contains an item with probability
-- 1 - exp(-rate * exposure), where each item's rate is fitted to its count, and each size's exposure to that size.

-- The rate at which the sum of weight * (1 - exp(-rate * exposure)) equals target. The sum is concave, so Newton's method
-- converges from below. If target is unreachable, the iteration limit leaves every probability close to 1.
CREATE FUNCTION solve_rate(target float8, weights float8[], exposures float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_rate float8 := 0;
    v_absence float8;
    v_deficit float8;
    v_slope float8;
BEGIN
    FOR _ IN 1 .. 30 LOOP
        v_deficit := target;
        v_slope := 0;
        FOR index IN 1 .. cardinality(weights) LOOP
            v_absence := exp(-least(v_rate * exposures[index], 50));
            v_deficit := v_deficit - weights[index] * (1 - v_absence);
            v_slope := v_slope + weights[index] * exposures[index] * v_absence;
        END LOOP;
        EXIT WHEN v_deficit < target * 0.001;
        v_rate := least(v_rate + v_deficit / v_slope, 1e100);
    END LOOP;
    RETURN v_rate;
END $$;

-- statistics is a value of build_null_statistics_sql.
CREATE FUNCTION fit_null_model(statistics jsonb) RETURNS null_model
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    v_model null_model := jsonb_populate_record(NULL::null_model, statistics);
    v_rates float8[];
BEGIN
    v_model.exposures := v_model.sizes;
    -- Frequent items saturate in large baskets, so a rare item's probability grows faster than the size.
    FOR _ IN 1 .. CASE WHEN v_model.item_counts = '{}' THEN 0 ELSE 4 END LOOP
        v_rates := ARRAY(SELECT solve_rate(unnest(v_model.item_counts), v_model.size_weights, v_model.exposures));
        v_model.exposures := ARRAY(SELECT solve_rate(unnest(v_model.sizes), v_model.item_weights, v_rates));
    END LOOP;
    RETURN v_model;
END $$;

-- For each bin of basket sizes, the probability that a basket contains an itemset with itemset_count and itemset_size.
CREATE FUNCTION compute_presence_probabilities(model null_model, itemset_count float8, itemset_size integer) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    c_max_exposure constant float8 := (SELECT max(exposure) FROM unnest(model.exposures) exposure);
    v_exposures float8[] := array_fill(1::float8, ARRAY[cardinality(model.sizes)]);
    v_rate float8;
BEGIN
    -- Each item of the itemset reduces the available basket positions by 1.
    FOR previous_count IN 0 .. least(itemset_size, 6) - 1 LOOP
        v_exposures := ARRAY(
            SELECT product * greatest(exposure / c_max_exposure, 1e-9) * greatest(1 - previous_count / size, 0.001)
            FROM unnest(v_exposures, model.exposures, model.sizes) bins (product, exposure, size));
    END LOOP;
    v_rate := solve_rate(itemset_count, model.size_weights, v_exposures);
    RETURN ARRAY(SELECT 1 - exp(-least(v_rate * unnest(v_exposures), 50)));
END $$;

-- The lift that basket sizes alone give a rule. The antecedent takes no position from the consequent here, which is
-- conservative, and makes the lift 1 if all baskets have the same size, as itemized rows do.
CREATE FUNCTION compute_null_lift(model null_model, antecedent_probabilities float8[], consequent_probabilities float8[])
RETURNS float8 LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT greatest(1, sum(weight * a * c) * model.basket_count / sum(weight * a) / sum(weight * c))
            FROM (SELECT unnest(model.size_weights), unnest(antecedent_probabilities), unnest(consequent_probabilities))
                bins (weight, a, c));
END $$;

CREATE FUNCTION compute_odds(probability float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN least(probability, 0.999999) / (1 - least(probability, 0.999999));

-- The p-value that a rule of rule_size items needs. The error rate of 0.05 is divided among the groups, then among the sizes,
-- and then among all the rules of that size that the items could form (layered critical values: Webb, 2008).
CREATE FUNCTION compute_critical_value(model null_model, rule_size integer) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT exp(-least(700, ln(20 * model.group_count) + (rule_size - 1) * ln(2::float8)
                           + compute_log_factorial(model.item_count) - compute_log_factorial(rule_size - 1)
                           - compute_log_factorial(greatest(model.item_count - rule_size, 0))))
$$;

-- Fisher's test that a rule's confidence exceeds expected_odds, among total_count baskets of which consequent_count contain its
-- consequent. The odds are raised by a tenth, so that the error of the null model is not significant in a large input.
CREATE FUNCTION exceeds_expected_odds(rule_count float8, antecedent_count float8, consequent_count float8, total_count float8,
                                      expected_odds float8, critical_value float8) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN compute_fisher_p_value(rule_count, antecedent_count,
                              greatest(consequent_count, round(total_count / (1 + 1 / (1.1 * expected_odds)))), total_count)
       <= critical_value;

-- Whether a rule is significantly more confident than its generalization, which has one antecedent item fewer (Webb, 2007).
-- A longer antecedent selects larger baskets, so the two confidences under the null hypothesis are factored out.
CREATE FUNCTION improves_on_generalization(rule_count float8, antecedent_count float8, null_confidence float8,
                                           general_count float8, general_antecedent_count float8,
                                           general_null_confidence float8, critical_value float8) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN exceeds_expected_odds(rule_count, antecedent_count, general_count, general_antecedent_count,
                             compute_odds(general_count / general_antecedent_count)
                             * greatest(1, compute_odds(null_confidence) / compute_odds(general_null_confidence)),
                             critical_value);
