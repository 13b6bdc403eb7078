-- Errors for rules that would exceed max_results.

-- Raises the error before any rule is generated, if the itemsets' counts prove that the rules exceed max_results.
CREATE FUNCTION check_rule_lower_bound(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
BEGIN
    IF coalesce(c_options.keep, 'all') <> 'all' OR c_options.across OR c_options.non_redundant OR filters_by_measures(c_options)
       OR num_nonnulls(c_options.top_k, c_options.min_size, get_required_items(c_options), c_options.min_lift,
                       c_options.max_p_value) > 0 THEN
        RETURN;
    ELSIF (SELECT sum(itemset_count * count_candidate_rules(size, size, 0, c_options.max_consequent))
           FROM (SELECT cardinality(item_ids), count(*)
                 FROM pg_temp.sqlmine_frequent_itemsets GROUP BY 1) levels (size, itemset_count)) > c_options.max_results THEN
        PERFORM raise_result_limit_error(c_options, 'rules', build_limit_hint(run, 'rules'))
        WHERE compute_rule_lower_bound(c_options.min_confidence, c_options.max_consequent) > c_options.max_results;
    END IF;
END $$;

-- A lower bound on the rules, from the longest itemsets. If a slice of an itemset's item_ids meets min_confidence as the
-- antecedent, so does that slice with any of the later item ids added.
CREATE FUNCTION compute_rule_lower_bound(min_confidence numeric, max_consequent integer) RETURNS numeric
LANGUAGE plpgsql STABLE SET enable_nestloop = off SET enable_mergejoin = off AS $$
BEGIN
    RETURN (
        WITH slices AS MATERIALIZED (
            SELECT *, generate_series(start_index, least(start_index + 7, cardinality(item_ids))) AS end_index
            FROM (SELECT *, generate_series(1, 4) AS start_index
                  FROM (SELECT row_number() OVER () AS id, group_id, item_ids, count FROM pg_temp.sqlmine_frequent_itemsets
                        ORDER BY cardinality(item_ids) DESC LIMIT 20000) longest_itemsets) slice_starts
        ), shortest_slices AS (
            SELECT cardinality(s.item_ids) AS size, start_index, min(end_index) AS end_index
            FROM slices s
            JOIN pg_temp.sqlmine_frequent_itemsets a
              ON (a.group_id, a.item_ids) = (s.group_id, s.item_ids[start_index : end_index])
            WHERE cardinality(a.item_ids) <= 8 AND meets_min_ratio(s.count, a.count, min_confidence) GROUP BY id, 1, 2
        )
        SELECT sum(itemset_count * count_candidate_rules(size, size - end_index, start_index - 1, max_consequent))
        FROM (SELECT size, start_index, end_index, count(*) AS itemset_count FROM shortest_slices GROUP BY 1, 2, 3) slice_counts);
END $$;

-- The suggested min_count relies on n itemsets giving at most 2 n^2 rules.
CREATE FUNCTION raise_negative_rule_limit_error(options options, source source_description) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_result_limit_error(options, 'rules',
        'Raise min_support or min_confidence, lower max_size or max_lift, or raise max_results.'
        || format_suggestions(format_suggested_count(source, (
               SELECT count + 1 FROM pg_temp.sqlmine_itemsets
               ORDER BY count DESC OFFSET floor(sqrt(options.max_results / 2)) LIMIT 1))))
$$;
