-- Generates rules from the counts in pg_temp.sqlmine_itemsets alone, which contains all subsets of its itemsets.
-- These functions are inlined into the statement that publishes the rules, which applies min_confidence.

-- Tests numerator / denominator >= min_ratio exactly. The faster float8 comparisons decide all cases except near-equality.
CREATE FUNCTION meets_min_ratio(numerator bigint, denominator bigint, min_ratio numeric) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN numerator >= denominator * (min_ratio::float8 * 0.999999999)
       AND (numerator > denominator * (min_ratio::float8 * 1.000000001) OR numerator >= denominator * min_ratio);

-- Returns one candidate rule for each item of each selected itemset, with that item as the consequent.
CREATE FUNCTION generate_single_consequent_rules(seed bigint)
RETURNS TABLE (antecedent bigint, consequent bigint, count bigint)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT key # compute_item_key(group_id, item_id, seed), compute_item_key(group_id, item_id, seed), count
    FROM pg_temp.sqlmine_itemsets, unnest(item_ids) item_id
    WHERE cardinality(item_ids) > 1 AND is_selected
$$;

-- Generates the rules that meet min_confidence, with consequents of any size, level by level (ap-genrules). Each level moves a
-- greater item id from the antecedent to the consequent. That cannot increase the confidence, so a consequent that is below
-- min_confidence is never extended.
CREATE FUNCTION generate_confident_rules(seed bigint, max_consequent integer, min_confidence numeric,
                                         slice_count integer, slice_index integer)
RETURNS TABLE (antecedent bigint, consequent bigint, count bigint)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    WITH RECURSIVE rules AS (
        SELECT key AS antecedent, 0::bigint AS consequent, count, group_id, 0 AS consequent_size, item_ids AS extension_item_ids
        FROM pg_temp.sqlmine_itemsets
        WHERE cardinality(item_ids) > 1 AND is_selected AND (key & 1048575) % slice_count = slice_index
        UNION ALL
        SELECT a.key, candidate.consequent # compute_item_key(candidate.group_id, item_id, seed), candidate.count,
               candidate.group_id, consequent_size + 1, slice_after(extension_item_ids, item_id)
        FROM (SELECT *, unnest(extension_item_ids) AS item_id
              FROM rules WHERE consequent_size IS DISTINCT FROM max_consequent) candidate
        JOIN pg_temp.sqlmine_itemsets a
            ON a.key = candidate.antecedent # compute_item_key(candidate.group_id, item_id, seed)
           AND meets_min_ratio(candidate.count, a.count, min_confidence)
    )
    SELECT antecedent, consequent, count FROM rules WHERE consequent_size > 0
$$;
