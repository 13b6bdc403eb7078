-- Recommends for many baskets at once. A candidate is a rule with one item of its consequent.

-- Stores the baskets that build_batch_recommendations_sql reads. query must have the columns group_values and items, the
-- latter of the model's item type.
CREATE FUNCTION store_query_baskets(query text) RETURNS void
LANGUAGE plpgsql SET default_statistics_target = 1 AS $$
BEGIN
    PERFORM create_temporary_table('query_baskets',
                                   format('AS SELECT (row_number() OVER ())::integer AS basket_number, * FROM (%s) q', query));
    EXECUTE format('ANALYZE %s (basket_number)', get_work_table('query_baskets'));
END $$;

-- Numbers each group's candidates from 0, in the order of build_recommendations_sql, and assigns an id to each of their items.
CREATE FUNCTION store_rule_candidates(model regclass) RETURNS void
LANGUAGE plpgsql SET default_statistics_target = 1 AS $$
BEGIN
    PERFORM create_temporary_table('rule_candidates', format($q$AS
        SELECT (row_number() OVER (PARTITION BY group_values
                                   ORDER BY confidence DESC NULLS LAST, lift DESC NULLS LAST, item, cardinality(because), because)
               )::integer - 1 AS candidate_number, dense_rank() OVER (ORDER BY group_values) AS group_id, group_values,
               item, confidence, lift, because
        FROM (%s) candidates$q$,
        build_rule_candidates_sql(model::text,
                                  format(', %s AS group_values', build_group_values_sql(find_model_group_columns(model))))));
    PERFORM create_temporary_table('rule_items', $q$AS
        SELECT (row_number() OVER ())::integer AS item_id, item
        FROM (SELECT DISTINCT unnest(because || item) AS item FROM pg_temp.sqlmine_rule_candidates) distinct_items$q$);
    EXECUTE format('ANALYZE %s (candidate_number), %s (item)', get_work_table('rule_candidates'), get_work_table('rule_items'));
END $$;

-- Returns a query for (basket_number, item, rank, confidence, lift, because), with the rows of build_recommendations_sql.
CREATE FUNCTION build_batch_recommendations_sql(model regclass, per_basket integer) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF get_model_kind(model) = 'related' THEN
        RETURN format('SELECT basket_number, recommendations.* '
                      'FROM pg_temp.sqlmine_query_baskets q, LATERAL (%s) recommendations',
                      build_recommendations_sql(model, format('(SELECT * FROM %s WHERE true %s)', model, render_columns(
                          find_model_group_columns(model),
                          ' AND ({{name:identifier}} = q.group_values[{{index}}]::{{type}} {{collation}} '
                          'OR {{name:identifier}} IS NULL AND q.group_values[{{index}}] IS NULL)')), 'q.items', per_basket));
    END IF;
    PERFORM store_rule_candidates(model), store_rule_matches(per_basket);
    RETURN 'SELECT basket_number, item, rank, confidence, lift, because '
           'FROM pg_temp.sqlmine_rule_matches JOIN pg_temp.sqlmine_rule_candidates USING (group_id, candidate_number)';
END $$;

-- Encodes the candidates and the baskets for match_candidates, which receives the baskets in batches to bound its memory.
CREATE FUNCTION store_rule_matches(per_basket integer) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off SET default_statistics_target = 1 AS $$
BEGIN
    PERFORM create_temporary_table('rule_matches', render_sql($q$AS
        WITH antecedent_size AS MATERIALIZED (
            SELECT max(cardinality(because)) AS max_size FROM pg_temp.sqlmine_rule_candidates
        ), candidate_items AS MATERIALIZED (
            SELECT group_id, candidate_number, plane, coalesce(item_id, 0) AS item_id
            FROM (SELECT group_id, candidate_number, unnest(item || because) AS item,
                         generate_series(0, (TABLE antecedent_size)) AS plane
                  FROM pg_temp.sqlmine_rule_candidates) c
            LEFT JOIN pg_temp.sqlmine_rule_items i ON ARRAY[i.item] = ARRAY[c.item]
        ), block_items AS MATERIALIZED (
            SELECT group_id, array_agg(block_id) AS block_ids, array_agg(item_id) AS item_ids,
                   array_agg(ROW(bits)::tid_list) AS bit_lists
            FROM (SELECT group_id, candidate_number / {{block_size}} AS block_id, item_id,
                         array_agg(plane * {{block_size}} + candidate_number % {{block_size}}) AS bits
                  FROM candidate_items GROUP BY 1, 2, 3 ORDER BY 1, 2, 3) sorted
            GROUP BY group_id
        ), consequents AS MATERIALIZED (
            SELECT group_id, array_agg(item_id ORDER BY candidate_number) AS consequent_item_ids
            FROM candidate_items WHERE plane = 0 GROUP BY group_id
        ), batches AS MATERIALIZED (
            SELECT group_id, array_agg(basket_number) AS basket_numbers, array_agg(item_ids::text)::integer_list[] AS baskets
            FROM (SELECT group_id, basket_number, array_agg(item_id) AS item_ids
                  FROM (SELECT group_id, basket_number, unnest(items) AS item FROM pg_temp.sqlmine_query_baskets
                        JOIN (SELECT group_id, group_values FROM pg_temp.sqlmine_rule_candidates WHERE candidate_number = 0) g
                            USING (group_values)) q
                  JOIN pg_temp.sqlmine_rule_items i ON ARRAY[i.item] = ARRAY[q.item] GROUP BY 1, 2) encoded_baskets
            GROUP BY group_id, basket_number / 50000
        )
        SELECT group_id, matches.*
        FROM block_items JOIN consequents USING (group_id) JOIN batches USING (group_id), LATERAL match_candidates(
            block_ids, item_ids, bit_lists, consequent_item_ids, {{block_size}}, (TABLE antecedent_size), basket_numbers, baskets,
            {{per_basket}}) matches$q$,
        jsonb_build_object('block_size', get_numeric_setting('candidate_block_size', 2048), 'per_basket', per_basket)));
    EXECUTE format('ANALYZE %s', get_work_table('rule_matches'));
END $$;
