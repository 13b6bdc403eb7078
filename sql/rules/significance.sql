-- Selects the strongest rules that are significant under the null model of kernels/null_model.sql.

-- Counts in one bin differ by at most 15%, and share their null lift.
CREATE FUNCTION get_count_bin(count float8) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN round(ln(count) / ln(1.15::float8));

-- A query for each group's group_id and statistics, which has the unfitted fields of null_model as JSON.
-- It must run before the options remove items from pg_temp.sqlmine_items.
CREATE FUNCTION build_null_statistics_sql(options options, source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT group_id, jsonb_build_object(
                   'basket_count', basket_count, 'group_count', count(*) OVER (), 'sizes', sizes, 'size_weights', size_weights,
                   'item_count', totals.item_count, 'item_weights', item_weights, 'item_counts', coalesce(items.item_counts, '{}')
               ) AS statistics
        FROM pg_temp.sqlmine_groups
        JOIN (SELECT group_id, count(*) AS item_count FROM pg_temp.sqlmine_items GROUP BY group_id) totals USING (group_id)
        JOIN (SELECT group_id, array_agg(size) AS sizes, array_agg(weight) AS size_weights
              FROM (SELECT group_id, (sum(size::float8 * weight) / sum(weight))::real AS size, sum(weight) AS weight
                    FROM ({{basket_sizes}}) basket_sizes WHERE size > 0
                    GROUP BY group_id, get_count_bin(size) ORDER BY 1, 2) bins GROUP BY group_id) baskets USING (group_id)
        LEFT JOIN (
              SELECT group_id, array_agg(count) AS item_counts, array_agg(weight) AS item_weights
              FROM (SELECT group_id, (sum(count::float8 * weight) / sum(weight))::real AS count, sum(weight) AS weight
                    FROM (SELECT group_id, count, count(*) AS weight FROM pg_temp.sqlmine_items {{leaf_filter}}
                          GROUP BY 1, 2) by_count
                    GROUP BY group_id, get_count_bin(count) ORDER BY 1, 2) bins GROUP BY group_id) items USING (group_id)$q$,
        jsonb_build_object(
            'basket_sizes', build_basket_sizes_sql(options, source),
            -- Basket sizes do not count the added ancestors.
            'leaf_filter', CASE WHEN options.taxonomy IS NOT NULL AND options.taxonomy_level IS NULL
                                THEN 'WHERE ARRAY[item] NOT IN (SELECT ARRAY[ancestor] FROM pg_temp.sqlmine_ancestors)' END))
$$;

-- The metadata with which bundles tests the rules. Every role can read it, so a group is identified by its number of baskets
-- and not by its values. Groups of the same size share an entry.
CREATE FUNCTION build_null_model_metadata(options options, source source_description) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_metadata jsonb;
BEGIN
    PERFORM create_temporary_table('null_statistics', 'AS ' || build_null_statistics_sql(options, source));
    SELECT CASE cardinality(source.group_by)
        WHEN 0 THEN jsonb_build_object('null_model', (array_agg(statistics))[1])
        ELSE jsonb_build_object('group_null_models', jsonb_object_agg(statistics ->> 'basket_count', statistics)) END
    INTO v_metadata
    FROM (SELECT * FROM pg_temp.sqlmine_null_statistics ORDER BY statistics -> 'basket_count' DESC LIMIT 1000) largest_groups;
    RETURN v_metadata;
END $$;

CREATE FUNCTION store_null_models(options options, source source_description) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    PERFORM build_null_model_metadata(options, source) WHERE get_work_table('null_statistics') IS NULL;
    PERFORM create_temporary_table(
        'null_models', 'AS SELECT group_id, fit_null_model(statistics) AS model FROM pg_temp.sqlmine_null_statistics');
END $$;

-- Stores the null lift for each size and count bin of an antecedent, and each count bin of a consequent item.
CREATE FUNCTION store_null_lifts(max_size integer) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    PERFORM create_temporary_table('null_lifts', format($q$AS
        WITH bins AS MATERIALIZED (
            SELECT group_id, size, bin, model, compute_presence_probabilities(model, count, size) AS probabilities
            FROM (SELECT group_id, cardinality(item_ids) AS size, get_count_bin(count) AS bin, avg(count::float8) AS count
                  FROM pg_temp.sqlmine_itemsets WHERE cardinality(item_ids) < %s GROUP BY 1, 2, 3) itemset_bins
            JOIN pg_temp.sqlmine_null_models USING (group_id)
        )
        SELECT group_id, a.size AS antecedent_size, a.bin AS antecedent_bin, c.bin AS consequent_bin,
               compute_null_lift(a.model, a.probabilities, c.probabilities) AS null_lift
        FROM bins a JOIN bins c USING (group_id) WHERE c.size = 1$q$, max_size));
END $$;

-- Fills pg_temp.sqlmine_significant_rules with each group's max_rule_count strongest significant rules that satisfy the options.
-- They have one consequent item, and their strength is relative to the count that the null model expects. The classes of a
-- target have equal shares of max_rule_count.
CREATE FUNCTION select_significant_rules(options options, source source_description, max_rule_count integer) RETURNS void
LANGUAGE plpgsql SET join_collapse_limit = 1 SET enable_mergejoin = off SET enable_nestloop = off AS $$
BEGIN
    PERFORM store_null_lifts(options.max_size);
    PERFORM create_temporary_table('significant_rules', render_sql($q$AS
        WITH critical_values AS MATERIALIZED (
            SELECT group_id, size - 1 AS antecedent_size, compute_critical_value(model, size) AS critical_value
            FROM (SELECT *, generate_series(2, {{max_size}}) AS size FROM pg_temp.sqlmine_null_models) sizes
        ), candidates AS MATERIALIZED (
            SELECT rules.*, critical_value, least(1, null_lift * consequent_count / basket_count) AS null_confidence
            FROM (SELECT r.*, a.group_id, a.item_ids, a.basket_count, a.count AS antecedent_count, c.count AS consequent_count,
                         cardinality(a.item_ids) AS antecedent_size, get_count_bin(a.count) AS antecedent_bin,
                         get_count_bin(c.count) AS consequent_bin {{rule_filter}}) rules
            JOIN pg_temp.sqlmine_null_lifts USING (group_id, antecedent_size, antecedent_bin, consequent_bin)
            JOIN critical_values USING (group_id, antecedent_size)
            WHERE count > null_lift * consequent_count / basket_count * antecedent_count
        ), above_null AS MATERIALIZED (
            SELECT * FROM candidates
            WHERE exceeds_expected_odds(count, antecedent_count, consequent_count, basket_count, compute_odds(null_confidence),
                                        critical_value)
        ), unproductive AS (
            SELECT r.antecedent, r.consequent
            FROM (SELECT *, antecedent # compute_item_key(group_id, unnest(item_ids), {{seed}}) AS subset_key
                  FROM above_null WHERE antecedent_size > 1) r
            JOIN pg_temp.sqlmine_itemsets subset ON subset.key = r.subset_key
            JOIN pg_temp.sqlmine_itemsets general ON general.key = r.subset_key # r.consequent
            JOIN pg_temp.sqlmine_null_lifts l ON (l.group_id, l.antecedent_size, l.antecedent_bin, l.consequent_bin)
                = (r.group_id, r.antecedent_size - 1, get_count_bin(subset.count), r.consequent_bin)
            WHERE NOT improves_on_generalization(r.count, r.antecedent_count, r.null_confidence, general.count, subset.count,
                                                 l.null_lift * r.consequent_count / r.basket_count, r.critical_value)
        )
        SELECT group_id, antecedent, consequent, count, strength
        FROM (SELECT *, rank() OVER (PARTITION BY group_id {{class_column}} ORDER BY strength DESC) AS rank
              FROM (SELECT *, compute_strength(count, count / (antecedent_count * null_confidence))::real AS strength
                    FROM above_null r
                    WHERE NOT EXISTS (SELECT FROM unproductive u
                                      WHERE (u.antecedent, u.consequent) = (r.antecedent, r.consequent))) productive) ranked
        WHERE rank <= {{max_rule_count}}$q$, jsonb_build_object(
        'rule_filter', build_rule_filter_sql(options, source, format('generate_single_consequent_rules(%s)', get_run_seed())),
        'seed', get_run_seed(), 'max_size', options.max_size,
        'class_column', CASE WHEN options.target IS NOT NULL THEN ', consequent' END,
        'max_rule_count', ceil(max_rule_count::float8
                               / CASE WHEN options.target IS NULL THEN 1 ELSE cardinality(options.consequent_in) END))));
END $$;

-- Has the columns of the generators in generate.sql.
CREATE FUNCTION list_significant_rules() RETURNS TABLE (antecedent bigint, consequent bigint, count bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT r.antecedent, r.consequent, r.count FROM pg_temp.sqlmine_significant_rules r;
END $$;
