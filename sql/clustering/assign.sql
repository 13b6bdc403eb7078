-- Adds a stored model's points to pg_temp.sqlmine_points, and returns a query for the cluster of each new point.
CREATE FUNCTION build_assignment_query(run run, model_table regclass, model_kind text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    c_columns constant text :=
        format('%s id %s, cluster integer', list_group_definitions(run.source), format_point_id_type(run.source));
    v_model_query text;
    v_max_radius float8;
    v_row_count bigint;
BEGIN
    v_model_query := CASE model_kind
        WHEN 'models' THEN format('SELECT row_number() OVER (ORDER BY cluster) AS rank, cluster, greatest(radius, %L) AS radius, '
                                  'representative AS features FROM %s', c_options.eps, model_table)
        ELSE format('SELECT row_number() OVER (ORDER BY id) AS rank, cluster, %L::float8 AS radius, %s features '
                    'FROM %s WHERE is_core', c_options.eps,
                    render_columns((run.source).group_by, '{{name:identifier}} AS g{{index}}, '), model_table) END;
    EXECUTE render_sql($q$
        INSERT INTO {{points_table}} (task_id, hash, rank, cluster, radius, {{group_names}} {{coordinate_columns}})
        SELECT {{task_id}}, hashint8(rank) & 2147483647, rank, cluster, convert_to_chord(radius, {{is_haversine:literal}}),
               {{group_names}} {{coordinates}}
        FROM (SELECT *, {{features}} FROM ({{model_query}}) model) model_points$q$, jsonb_build_object(
        'group_names', list_group_names(run.source),
        'points_table', get_work_table('points'),
        'coordinate_columns', render_coordinates(c_options, run.source, '{{name}}'),
        'task_id', (run.plan).task_ids[1],
        'is_haversine', is_haversine(c_options),
        'coordinates', build_coordinates_sql(c_options, run.source),
        'features', render_columns((run.source).features, 'features[{{index}}] AS f{{index}}', ', '),
        'model_query', v_model_query));
    SELECT point_count * 10, coalesce(max_radius, c_options.eps) INTO v_row_count, v_max_radius
    FROM run_query('SELECT count(*), max(radius) FROM pg_temp.sqlmine_points') AS totals (point_count bigint, max_radius float8);
    run.plan.row_count := v_row_count;

    RETURN format('SELECT %s id, cluster FROM run_query(%L) AS g (%s)', build_group_columns_sql(run.source),
        build_task_query(run.plan, render_sql($q$
            SELECT {{group_names}} id, cluster FROM (
                SELECT {{group_names}} unnest(id) AS id, unnest(is_home) AS is_home,
                       sqlmine_internal.select_elements(cluster, sqlmine_internal.find_nearest_targets(
                           ARRAY[{{axes}}], is_model, {{max_radius:literal}}, squared_radii, NULL)) AS cluster
                FROM ({{partitions}}) p) assignments
            WHERE is_home AND id IS NOT NULL$q$, jsonb_build_object(
            'group_names', list_group_names(run.source),
            'axes', render_axes(c_options, run.source, '{{name}}'),
            'max_radius', v_max_radius::text,
            'partitions', partition_space(run, v_max_radius, has_model => true))),
            c_columns), c_columns);
END $$;
