-- recommend_baskets: writes a table of recommendations for every basket of a source.

CREATE FUNCTION describe_recommend_baskets() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"per_basket": 5}'::jsonb,
           '{source, item, basket, model, output}'::text[], '{recommendations}'::text[]
$$;

CREATE FUNCTION run_recommend_baskets(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    c_labels_query constant text := build_model_labels_sql(c_options.model);
BEGIN
    PERFORM require_basket_model(c_options.model, '{rules, related}');
    run.source := find_model_source_columns(run.options);
    PERFORM require_distinct_column_names((run.source).basket, 'basket',
                                          '{item, rank, confidence, lift, because, item_label, because_label}');
    PERFORM store_query_baskets(build_model_baskets_sql(c_options.model, run.source));
    PERFORM publish_result(run, 'recommendations', format(
        'SELECT %s %s item, rank, confidence, lift, because %s FROM (%s) recommendations '
        'JOIN pg_temp.sqlmine_query_baskets USING (basket_number)',
        (SELECT string_agg(format('g%s %s AS %I, ', ordinality, declared_collation, name), '')
         FROM unnest((run.source).group_by) WITH ORDINALITY WHERE name NOT IN (SELECT name FROM unnest((run.source).basket))),
        render_columns((run.source).basket, 'b{{index}} {{collation}} AS {{name:identifier}}, '),
        CASE WHEN c_labels_query IS NOT NULL THEN format(
            $q$, (%s)[1] AS item_label, nullif(array_to_string(%s, ' + '), '') AS because_label$q$,
            build_label_array_sql('ARRAY[recommendations.item]', c_labels_query),
            build_label_array_sql('because', c_labels_query)) END,
        build_batch_recommendations_sql(c_options.model, c_options.per_basket)),
        max_rows_query => format('SELECT count(*) * %s FROM pg_temp.sqlmine_query_baskets', c_options.per_basket));
END $$;
