-- Evaluates rules that predict a target on a holdout set.

-- For rules that predict target, each basket is one trial: a hit if the top recommendation for its non-target items is the
-- basket's class. A binary target has no item for the negative class, so an empty recommendation predicts that class.
CREATE FUNCTION evaluate_target(options options, source source_description, target text)
RETURNS SETOF evaluation
LANGUAGE plpgsql AS $$
DECLARE
    c_model constant regclass := options.model;
BEGIN
    PERFORM store_query_baskets(render_sql($q$
        SELECT ARRAY(SELECT item FROM unnest(items) item WHERE NOT is_target_item(item, {{target:literal}})) AS items,
               group_values,
               (SELECT min(item) FROM unnest(items) item WHERE is_target_item(item, {{target:literal}})) AS class
        FROM ({{baskets}}) baskets$q$,
        jsonb_build_object('target', target, 'baskets', build_model_baskets_sql(c_model, source))));
    RETURN QUERY EXECUTE render_sql($q$
        WITH classes AS (
            SELECT item, support, item = $1 AS is_binary FROM {{items_table}} WHERE is_target_item(item, $1)
        ), baseline AS (
            SELECT coalesce(bool_or(is_binary), false) AS is_binary,
                   (array_agg(item ORDER BY support DESC, item) FILTER (WHERE NOT is_binary OR support > 0.5))[1] AS class
            FROM classes
        ), predictions AS MATERIALIZED (
            SELECT test_cases.class, is_binary, top_recommendations.item AS model_class, baseline.class AS majority_class
            FROM pg_temp.sqlmine_query_baskets test_cases
            LEFT JOIN ({{top_recommendations}}) top_recommendations USING (basket_number), baseline
            WHERE test_cases.class IS NOT NULL OR is_binary
        )
        SELECT method, count(*), avg((predicted_class IS NOT DISTINCT FROM class)::integer)::float8,
               avg((predicted_class IS NOT NULL OR is_binary)::integer)::float8, count(DISTINCT predicted_class),
               NULL::float8, NULL::float8
        FROM predictions,
             LATERAL (VALUES ('model', model_class), ('most frequent class', majority_class)) methods (method, predicted_class)
        GROUP BY method ORDER BY method <> 'model'$q$, jsonb_build_object(
        'items_table', find_sibling_table(c_model, 'items'),
        'top_recommendations', build_batch_recommendations_sql(c_model, 1)))
    USING target;
    IF NOT FOUND THEN
        PERFORM raise_error('invalid source',
                            format('no basket of %s has a value of the target "%s"', options.source, target),
                            'Create the source with itemize, with the same target and with bins_from.');
    END IF;
END $$;
