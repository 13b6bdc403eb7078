-- Evaluates a model's recommendations on test baskets of two or more items, beside the bestsellers of each basket's group.

-- Fills pg_temp.sqlmine_test_baskets, and pg_temp.sqlmine_bestsellers with each group's items in descending order of count.
CREATE FUNCTION store_test_baskets(options options, source source_description) RETURNS void
LANGUAGE plpgsql SET default_statistics_target = 1 AS $$
DECLARE
    c_is_related constant boolean := get_model_kind(options.model) = 'related';
    c_counts_table constant regclass :=
        CASE WHEN c_is_related THEN options.model ELSE find_sibling_table(options.model, 'items') END;
BEGIN
    PERFORM require_option(c_counts_table IS NOT NULL, 'model', options.model,
                           'a result whose table of items exists, because the baseline needs the item counts');
    PERFORM create_temporary_table('test_baskets', format(
        'AS SELECT row_number() OVER () AS test_basket, group_values, items, hashtext(ROW(%s)::text) & 2147483647 AS hash '
        'FROM (%s) baskets WHERE cardinality(items) > 1 AND %s',
        render_columns(source.basket, 'b{{index}}', ', '), build_model_baskets_sql(options.model, source),
        build_group_condition((list_key_columns(source))[cardinality(source.basket) + 1 :], options.group_values)));
    PERFORM create_temporary_table('bestsellers', format(
        'AS SELECT group_values, (array_agg(item ORDER BY count DESC, item))[: 1000] AS top_items '
        'FROM (SELECT DISTINCT %s AS group_values, item, %s AS count FROM %s) counts GROUP BY group_values',
        build_group_values_sql(find_model_group_columns(options.model)),
        CASE WHEN c_is_related THEN 'item_count' ELSE 'count' END, c_counts_table));
    EXECUTE format('ANALYZE %s (test_basket), %s (group_values)', get_work_table('test_baskets'), get_work_table('bestsellers'));
END $$;

-- A query for both methods' recommendations for pg_temp.sqlmine_query_baskets: (method, basket_number, item, is_bestseller).
CREATE FUNCTION build_method_lists_sql(options options) RETURNS text
LANGUAGE sql AS $$
    SELECT render_sql($q$
        WITH bestseller_lists AS MATERIALIZED (
            SELECT basket_number, ARRAY(SELECT item FROM unnest(top_items[: {{per_basket}} + cardinality(items)]) item
                                        WHERE NOT ARRAY[item] <@ items LIMIT {{per_basket}}) AS listed_items
            FROM pg_temp.sqlmine_query_baskets JOIN pg_temp.sqlmine_bestsellers USING (group_values)
        )
        SELECT 'model' AS method, basket_number, item, ARRAY[item] <@ listed_items IS TRUE AS is_bestseller
        FROM ({{recommendations}}) recommendations LEFT JOIN bestseller_lists USING (basket_number)
        UNION ALL SELECT 'bestsellers', basket_number, unnest(listed_items), true FROM bestseller_lists$q$, jsonb_build_object(
        'per_basket', options.per_basket, 'recommendations', build_batch_recommendations_sql(options.model, options.per_basket)))
$$;

-- Hides one item of each basket, in a sample of at most 10,000 baskets. Maps each method to the fraction of them for which it
-- recommends the hidden item from all the others.
CREATE FUNCTION evaluate_whole_baskets(options options) RETURNS jsonb
LANGUAGE plpgsql SET join_collapse_limit = 1 SET enable_mergejoin = off AS $$
DECLARE
    v_hit_rates jsonb;
BEGIN
    PERFORM store_query_baskets($q$
        SELECT group_values, array_remove(items, hidden_item) AS items, hidden_item
        FROM (SELECT *, items[1 + (hashint4(hash) & 2147483647) % cardinality(items)] AS hidden_item
              FROM pg_temp.sqlmine_test_baskets ORDER BY hash LIMIT 10000) sample$q$);
    EXECUTE format($q$
        SELECT jsonb_object_agg(method, hit_count / (SELECT count(*) FROM pg_temp.sqlmine_query_baskets)::float8)
        FROM (SELECT method, count(*) AS hit_count FROM (%s) lists JOIN pg_temp.sqlmine_query_baskets USING (basket_number)
              WHERE ARRAY[item] = ARRAY[hidden_item] GROUP BY method) hits$q$, build_method_lists_sql(options))
    INTO v_hit_rates;
    RETURN v_hit_rates;
END $$;

-- Each item of each basket is one trial: a hit if the basket contains one of the recommendations for that item alone.
CREATE FUNCTION evaluate_item_lists(options options, source source_description) RETURNS SETOF evaluation
LANGUAGE plpgsql SET join_collapse_limit = 1 SET enable_mergejoin = off SET default_statistics_target = 1 AS $$
DECLARE
    v_basket_hit_rates jsonb;
BEGIN
    PERFORM store_test_baskets(options, source);
    v_basket_hit_rates := evaluate_whole_baskets(options);
    PERFORM create_temporary_table(
        'trials', 'AS SELECT test_basket, group_values, unnest(items) AS item FROM pg_temp.sqlmine_test_baskets');
    EXECUTE format('ANALYZE %s', get_work_table('trials'));
    PERFORM emit_warning(format('the column "%s" has none of the model''s most frequent items; check that it is the item column',
                                options.item))
    WHERE EXISTS (TABLE pg_temp.sqlmine_trials) AND EXISTS (TABLE pg_temp.sqlmine_bestsellers)
      AND NOT EXISTS (SELECT FROM pg_temp.sqlmine_trials
                      WHERE item::text IN (SELECT unnest(top_items)::text FROM pg_temp.sqlmine_bestsellers));
    PERFORM store_query_baskets('SELECT group_values, ARRAY[item] AS items, count(*) AS trial_count '
                                'FROM pg_temp.sqlmine_trials GROUP BY group_values, item');
    -- An item's id is the number of its one-item basket.
    RETURN QUERY EXECUTE format($q$
        WITH lists AS MATERIALIZED (
            SELECT lists.*, group_values FROM (%s) lists JOIN pg_temp.sqlmine_query_baskets USING (basket_number)
        ), encoded_trials AS MATERIALIZED (
            SELECT test_basket, basket_number AS item_id FROM pg_temp.sqlmine_trials t
            JOIN pg_temp.sqlmine_query_baskets q ON (q.group_values, q.items) = (t.group_values, ARRAY[t.item])
        ), encoded_lists AS MATERIALIZED (
            SELECT method, lists.basket_number AS item_id, q.basket_number AS recommended_id, is_bestseller FROM lists
            JOIN pg_temp.sqlmine_query_baskets q ON (q.group_values, q.items) = (lists.group_values, ARRAY[lists.item])
        ), hits AS MATERIALIZED (
            SELECT l.method, bool_and(is_bestseller) AS is_bestseller
            FROM encoded_trials t JOIN encoded_lists l USING (item_id)
            JOIN encoded_trials bought ON (bought.test_basket, bought.item_id) = (t.test_basket, l.recommended_id)
            GROUP BY l.method, t.test_basket, t.item_id
        )
        SELECT m.method, trial_count, (SELECT count(*) FROM hits WHERE hits.method = m.method) / trial_count::float8,
               (SELECT coalesce(sum(q.trial_count), 0) FROM pg_temp.sqlmine_query_baskets q
                WHERE basket_number IN (SELECT basket_number FROM lists WHERE lists.method = m.method))::float8 / trial_count,
               (SELECT count(DISTINCT item) FROM lists WHERE lists.method = m.method),
               (SELECT count(*) FROM hits WHERE hits.method = m.method AND NOT is_bestseller) / trial_count::float8,
               coalesce(($1 -> m.method)::float8, 0)
        FROM (VALUES ('model'), ('bestsellers')) m (method), (SELECT count(*) FROM encoded_trials) totals (trial_count)
        WHERE trial_count > 0 ORDER BY m.method <> 'model'$q$, build_method_lists_sql(options))
    USING v_basket_hit_rates;
    IF NOT FOUND THEN
        PERFORM raise_error('invalid source', format('source %s contains no basket of two or more items', options.source),
                            'Specify a source with more baskets, or check group_values.');
    END IF;
END $$;
