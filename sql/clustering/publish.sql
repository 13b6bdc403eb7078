-- Numbers the clusters, and writes the result tables of points and clusters.

-- Aggregates each local cluster in its task, and numbers the merged clusters by their lowest core point id.
CREATE FUNCTION number_clusters(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- A cluster that crosses the antimeridian has narrower bounds with longitudes from 0 to 360.
    v_wrapped_longitude text := CASE WHEN is_haversine(run.options) THEN 'CASE WHEN f2 < 0 THEN f2 + 360 ELSE f2 END'
                                     ELSE '0::float8' END;
    v_columns text := format('%s node bigint, size bigint, core_size bigint, min_core_id %s, sums float8[], '
                             'minima float8[], maxima float8[], west float8, east float8',
                             list_group_definitions(run.source), format_point_id_type(run.source));
BEGIN
    PERFORM create_temporary_table('local_clusters', render_sql($q$AS
        WITH local_clusters AS (
            SELECT s.*, coalesce(m.component, node) AS component FROM run_query({{summary_query:literal}}) AS s ({{columns}})
            LEFT JOIN pg_temp.sqlmine_cluster_components m USING (node)
        ), cluster_numbers AS (
            SELECT component, row_number() OVER (PARTITION BY {{group_names}} true ORDER BY min_core_id, component)::integer
                AS cluster
            FROM (SELECT DISTINCT ON (component) {{group_names}} component, min_core_id FROM local_clusters
                  ORDER BY component, min_core_id) components
        )
        SELECT * FROM local_clusters JOIN cluster_numbers USING (component)$q$, jsonb_build_object(
        'columns', v_columns, 'group_names', list_group_names(run.source),
        -- min() is not defined for every id type, but is for every array type.
        'summary_query', build_task_query(run.plan, render_sql($q$
            SELECT {{group_names}} node, count(*), count(*) FILTER (WHERE is_core), (min(ARRAY[id]) FILTER (WHERE is_core))[1],
                   ARRAY[{{sums}}], ARRAY[{{minima}}], ARRAY[{{maxima}}], min({{wrapped_longitude}}), max({{wrapped_longitude}})
            FROM {{labeled_points}} WHERE is_home AND node IS NOT NULL GROUP BY task_id, {{group_names}} node$q$,
            jsonb_build_object(
            'group_names', list_group_names(run.source),
            'sums', render_axes(run.options, run.source, 'sum({{name}})'),
            'minima', render_features(run.options, run.source, 'min({{name}})'),
            'maxima', render_features(run.options, run.source, 'max({{name}})'),
            'wrapped_longitude', v_wrapped_longitude,
            'labeled_points', build_labeled_points_sql(
                run.plan, '{id, is_home, is_core}' || list_coordinate_columns(run.options, run.source),
                list_group_names(run.source)))), v_columns))));
END $$;

CREATE FUNCTION publish_clusters(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_feature_count integer := cardinality((run.source).features);
    -- For dbdc, coordinates are not transferred from their sites.
    v_is_exact boolean := (run.options).algorithm = 'exact';
    v_point_count bigint;
    v_clustered_count bigint := (SELECT coalesce(sum(size), 0) FROM pg_temp.sqlmine_local_clusters);
BEGIN
    -- The remaining work only copies rows, which is slower with parallel workers.
    run.plan.is_parallel := false;
    v_point_count := publish_result(run, 'points', format(
        'SELECT %s id, n.cluster, is_core, features FROM (SELECT * FROM %s) g '
        'LEFT JOIN (SELECT DISTINCT node, cluster FROM pg_temp.sqlmine_local_clusters) n USING (node)',
        build_group_columns_sql(run.source), build_gather_sql(run.plan,
            format('SELECT %s node, id, is_core, %s AS features FROM %s WHERE is_home', list_group_names(run.source),
                   CASE WHEN v_is_exact THEN format('ARRAY[%s]', render_features(run.options, run.source, '{{name}}'))
                        ELSE 'NULL::float8[]' END,
                   build_labeled_points_sql(run.plan,
                       '{id, is_home, is_core}' || CASE WHEN v_is_exact THEN list_feature_columns(run.options, run.source) END,
                       list_group_names(run.source))),
            format('%s node bigint, id %s, is_core boolean, features float8[]', list_group_definitions(run.source),
                   format_point_id_type(run.source)))));
    PERFORM publish_result(run, 'clusters', render_sql($q$
        SELECT {{group_columns}} cluster, size,
               convert_to_features(means, {{feature_count}}, {{is_haversine:literal}}) AS centroid, core_size,
               CASE WHEN crosses_antimeridian THEN ARRAY[minima[1], west] ELSE minima END AS lower_bounds,
               CASE WHEN crosses_antimeridian THEN ARRAY[maxima[1], east - 360] ELSE maxima END AS upper_bounds
        FROM (SELECT {{group_names}} cluster, sum(size)::bigint AS size, sum(core_size)::bigint AS core_size,
                     ARRAY[{{means}}] AS means,
                     ARRAY[{{minima}}] AS minima, ARRAY[{{maxima}}] AS maxima, min(west) AS west, max(east) AS east,
                     {{is_haversine:literal}} AND max(east) - min(west) < max(maxima[2]) - min(minima[2]) - 1e-6
                         AS crosses_antimeridian
              FROM pg_temp.sqlmine_local_clusters GROUP BY {{group_names}} cluster) g
        ORDER BY {{group_names}} cluster$q$, jsonb_build_object(
        'group_names', list_group_names(run.source), 'group_columns', build_group_columns_sql(run.source),
        'feature_count', v_feature_count,
        'is_haversine', is_haversine(run.options),
        'means', (SELECT string_agg(format('sum(sums[%s]) / sum(size)', axis), ', ')
                  FROM generate_series(1, count_axes(run.options, run.source)) axis),
        'minima', render_columns((run.source).features, 'min(minima[{{index}}])', ', '),
        'maxima', render_columns((run.source).features, 'max(maxima[{{index}}])', ', '))));
    PERFORM log_plan(jsonb_build_object('noise', v_point_count - v_clustered_count));
    IF v_clustered_count = 0 AND v_point_count > 0 THEN
        PERFORM emit_warning('every point is noise; raise eps or lower min_points, or omit eps to have it estimated');
    END IF;
END $$;
