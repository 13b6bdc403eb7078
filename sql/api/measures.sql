-- Interestingness measures of a rule.
CREATE OR REPLACE FUNCTION sqlmine.measures(
    count bigint, antecedent_count bigint, consequent_count bigint, baskets double precision,
    OUT jaccard float8, OUT cosine float8, OUT kulczynski float8, OUT imbalance float8, OUT certainty float8,
    OUT zhang float8, OUT odds_ratio float8, OUT phi float8, OUT chi_squared float8, OUT p_value float8)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
DECLARE
    -- The basket counts of the contingency table.
    c_total constant float8 := round(baskets);
    c_joint constant float8 := count;
    c_antecedent constant float8 := antecedent_count;
    c_consequent constant float8 := consequent_count;
    c_determinant constant float8 := c_joint * c_total - c_antecedent * c_consequent;
BEGIN
    PERFORM require_option(
        c_joint BETWEEN 0 AND least(c_antecedent, c_consequent) AND c_antecedent + c_consequent - c_joint <= c_total
        AND c_total < 'Infinity' AND least(c_antecedent, c_consequent) > 0,
        'count, antecedent_count, consequent_count and baskets',
        format('%s, %s, %s and %s', c_joint, c_antecedent, c_consequent, c_total),
        'the counts of the rule, its antecedent, its consequent and all baskets (count / support), in that order');
    jaccard := c_joint / (c_antecedent + c_consequent - c_joint);
    cosine := c_joint / sqrt(c_antecedent * c_consequent);
    kulczynski := (c_joint / c_antecedent + c_joint / c_consequent) / 2;
    imbalance := abs(c_antecedent - c_consequent) / (c_antecedent + c_consequent - c_joint);
    certainty := coalesce(c_determinant / nullif(c_antecedent * (c_total - c_consequent), 0), 0);
    zhang := coalesce(
        c_determinant / nullif(greatest(c_joint * (c_total - c_antecedent), c_antecedent * (c_consequent - c_joint)), 0), 0);
    odds_ratio := divide_ieee(c_joint * (c_total - c_antecedent - c_consequent + c_joint),
                              (c_antecedent - c_joint) * (c_consequent - c_joint));
    phi := divide_ieee(c_determinant, sqrt(c_antecedent * c_consequent * (c_total - c_antecedent) * (c_total - c_consequent)));
    chi_squared := c_total * phi * phi;
    p_value := compute_fisher_p_value(c_joint, c_antecedent, c_consequent, c_total);
END $$;
CALL comment_on_routine('measures',
    'Additional measures of a rule, from its counts. For a row of a rules table, baskets is count / support.');
