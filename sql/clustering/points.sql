-- Reads the source's points once, and distributes them to the tasks. Work tables name the coordinates x1, x2, ... For haversine
-- these are 3D Cartesian coordinates, in which chord length replaces arc length, and f1 and f2 are the latitude and longitude.

CREATE FUNCTION get_earth_radius() RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 6371008.8;

CREATE FUNCTION is_haversine(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT options.metric = 'haversine'
$$;

-- Converts a distance under the metric to a Euclidean distance between coordinates.
CREATE FUNCTION convert_to_chord(distance float8, is_haversine boolean) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN NOT is_haversine THEN distance WHEN distance >= pi() * get_earth_radius() THEN 2.001 * get_earth_radius()
            ELSE 2 * get_earth_radius() * sin(distance / 2 / get_earth_radius()) END;

CREATE FUNCTION convert_to_distance(chord float8, is_haversine boolean) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN is_haversine THEN 2 * get_earth_radius() * asin(least(1, chord / 2 / get_earth_radius())) ELSE chord END;

CREATE FUNCTION convert_to_features(coordinates float8[], feature_count integer, is_haversine boolean) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN is_haversine THEN ARRAY[atan2d(coordinates[3], sqrt(coordinates[1] ^ 2 + coordinates[2] ^ 2)),
                                         atan2d(coordinates[2], coordinates[1])]
            ELSE coordinates[: feature_count] END;

CREATE FUNCTION count_axes(options options, source source_description) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN is_haversine(options) THEN 3 ELSE greatest(2, cardinality(source.features)) END
$$;

CREATE FUNCTION list_axis_columns(options options, source source_description) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT 'x' || generate_series(1, count_axes(options, source)))
$$;

CREATE FUNCTION list_feature_columns(options options, source source_description) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT CASE WHEN is_haversine(options) THEN 'f' ELSE 'x' END || generate_subscripts(source.features, 1))
$$;

CREATE FUNCTION list_coordinate_columns(options options, source source_description) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT list_axis_columns(options, source) || CASE WHEN is_haversine(options) THEN list_feature_columns(options, source) END
$$;

-- The next three functions repeat template for each axis, feature or coordinate column, which they bind to {{name}}.
CREATE FUNCTION render_axes(options options, source source_description, template text, separator text DEFAULT ', ') RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT render_names(list_axis_columns(options, source), template, separator)
$$;

CREATE FUNCTION render_features(options options, source source_description, template text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT render_names(list_feature_columns(options, source), template, ', ')
$$;

CREATE FUNCTION render_coordinates(options options, source source_description, template text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT render_names(list_coordinate_columns(options, source), template, ', ')
$$;

-- The select list that computes the coordinate columns from f1, f2, ... Magnitudes below 1e-100 become 0, because their squares
-- could underflow. check_points reports non-finite values.
CREATE FUNCTION build_coordinates_sql(options options, source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN is_haversine(options) THEN render_sql($q$
        CASE WHEN {{is_valid}} THEN {{earth_radius}}::float8 * cosd(f1) * cosd(f2) END AS x1,
        CASE WHEN {{is_valid}} THEN {{earth_radius}}::float8 * cosd(f1) * sind(f2) END AS x2,
        CASE WHEN {{is_valid}} THEN {{earth_radius}}::float8 * sind(f1) END AS x3, f1, f2$q$,
        jsonb_build_object('is_valid', 'abs(f1) <= 90 AND abs(f2) <= 360', 'earth_radius', get_earth_radius()::text))
    ELSE render_columns(source.features, 'CASE WHEN abs(f{{index}}) < 1e-100 THEN 0 ELSE f{{index}} END AS x{{index}}', ', ')
         || CASE cardinality(source.features) WHEN 1 THEN ', 0::float8 AS x2' ELSE '' END END
$$;

CREATE FUNCTION find_point_columns(options options) RETURNS source_description
LANGUAGE plpgsql AS $$
DECLARE
    source source_description;
BEGIN
    PERFORM require_relation(options.source);
    source.relation := options.source;
    source.features := find_key_columns(options.source, 'features', options.features);
    PERFORM require_option(cardinality(source.features) <= 8, 'features', cardinality(source.features) || ' columns',
                           'at most 8 columns, the limit of the grid index; select fewer, or reduce the dimensionality first');
    PERFORM require_option(options.metric <> 'haversine' OR cardinality(source.features) = 2, 'features', options.features,
                           'two columns, latitude and then longitude, when metric is haversine');
    IF options.metric = 'haversine' AND (source.features[1].name ~* '(^|[^a-z])(lon|lng|long)$|longitude'
                                         OR source.features[2].name ~* '(^|[^a-z])lat$|latitude') THEN
        source.features := ARRAY[source.features[2], source.features[1]];
    END IF;
    PERFORM raise_error('invalid source', format('column "%s" has the non-numeric type %s', name, type),
                        'features must name numeric columns.')
    FROM unnest(source.features) f WHERE get_type_category(type) <> 'number';
    source.point_id := CASE WHEN options.id IS NULL THEN make_column('bigint')
                            ELSE find_key_column(options.source, options.id) END;
    PERFORM emit_warning(format('the result''s id is the row number, and not the column "%s"; id => %1$L uses that', name))
    FROM unnest(get_column_names(options.source)) name
    WHERE lower(name) = 'id' AND options.id IS NULL AND options.routine <> 'suggest_eps';
    source.group_by := find_key_columns(options.source, 'group_by', options.group_by);
    PERFORM require_distinct_column_names(
        source.group_by, 'group_by', '{id, cluster, is_core, features, size, centroid, core_size, lower_bounds, upper_bounds}');
    PERFORM find_key_column(options.source, options.site) WHERE options.site IS NOT NULL;
    RETURN source;
END $$;

CREATE FUNCTION format_point_id_type(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format_column_type(source.point_id)
$$;

-- Fills pg_temp.sqlmine_points. For dbdc each point has a site, and each site belongs to one task. assign_clusters later adds
-- the model's points, which have a rank, a cluster and a radius.
CREATE FUNCTION read_points(run run) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    v_routing record;
    v_point_count bigint;
BEGIN
    run.source := find_point_columns(c_options);
    -- For dbdc every worker needs a task, so that its points are not transferred.
    run.plan := create_execution_plan('Infinity', CASE WHEN c_options.algorithm <> 'dbdc' THEN c_options.partitions END);
    run.plan := create_task_table(run.plan, 'points', format(
        'task_id integer, hash integer, %s id %s, %s, site text COLLATE "C", rank bigint, cluster integer, radius float8',
        list_group_definitions(run.source), format_point_id_type(run.source),
        render_coordinates(c_options, run.source, '{{name}} float8')));
    SELECT 'NULL::text' AS site_sql, build_task_id_sql(run.plan, 'hash') AS task_id_sql INTO v_routing;
    IF c_options.algorithm = 'dbdc' THEN
        v_routing := route_sites(c_options, run.plan);
    END IF;
    PERFORM insert_as_caller(run.plan, 'points', render_sql($q$
        SELECT {{task_id}} AS task_id, hash, {{group_names}} id, {{coordinates}}, ({{site}})::text COLLATE "C" AS site
        FROM (SELECT coalesce({{id_hash}}, 0) & 2147483647 AS hash, *
              FROM (SELECT {{group_columns}} {{id}}::{{id_type}} AS id, {{features}}, {{site_value}} AS site_value,
                           {{distribution_value}} AS distribution_value
                    FROM {{source}}) source_rows) hashed$q$, jsonb_build_object(
        'task_id', v_routing.task_id_sql,
        'group_names', list_group_names(run.source),
        'group_columns', render_columns((run.source).group_by, '{{name:identifier}} {{fast_collation}} AS g{{index}}, '),
        'coordinates', build_coordinates_sql(c_options, run.source),
        'site', v_routing.site_sql,
        'id_hash', coalesce(find_hash_function((run.source).point_id, 1) || '(id)', 'hash_record(ROW(id))'),
        'id', coalesce(quote_ident(c_options.id), '(row_number() OVER ())'),
        'id_type', format_point_id_type(run.source),
        'features', render_columns((run.source).features, '{{name:identifier}}::float8 AS f{{index}}', ', '),
        'site_value', coalesce(quote_ident(c_options.site), '0'),
        'distribution_value', coalesce(quote_ident(nullif(get_distribution_column(run.plan, c_options.source), '')), '0'),
        'source', c_options.source)));

    SELECT * INTO v_point_count FROM run_query('SELECT count(*) FROM pg_temp.sqlmine_points') AS totals (count bigint);
    PERFORM update_run_log(jsonb_build_object('input', jsonb_build_object('rows', v_point_count, 'points', v_point_count),
                                              'algorithm', c_options.algorithm));
    -- A point costs about ten times as much as a row of a basket.
    run.plan.row_count := v_point_count * 10;
    run.plan.is_parallel := (run.plan).is_parallel AND should_parallelize(v_point_count * 3);
    PERFORM check_points(run);
    PERFORM log_stage('read', format('read %s points', format_count(v_point_count)));
    RETURN run;
END $$;

CREATE FUNCTION check_points(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    v_max_magnitude float8 := least(1e100, convert_to_chord(c_options.eps, is_haversine(c_options)) * 1e12);
    v_row_prefix text := CASE WHEN c_options.id IS NULL THEN 'row number ' ELSE format('the row whose %s is ', c_options.id) END;
BEGIN
    PERFORM raise_error('invalid source',
        format('%s has the coordinates (%s)', coalesce(v_row_prefix || id, format('a row whose %s is NULL', c_options.id)),
               array_to_string(features, ', ', 'NULL')),
        CASE WHEN id IS NULL THEN 'id must name a column without NULL values.'
             WHEN is_haversine(c_options)
             THEN 'features must be a latitude from -90 to 90, then a longitude, in degrees. Filter out the invalid rows.'
             ELSE 'Each value of features must be finite, and at most 10^12 times eps. Filter out the invalid rows.' END)
    FROM run_query(format(
        'SELECT id::text, ARRAY[%s] FROM pg_temp.sqlmine_points WHERE (id IS NOT NULL AND %s) IS NOT TRUE ORDER BY id LIMIT 1',
        render_features(c_options, run.source, '{{name}}'),
        render_axes(c_options, run.source, 'abs({{name}}) <= ' || quote_literal(v_max_magnitude), ' AND ')))
        AS invalid_points (id text, features float8[]);
    PERFORM raise_error('invalid source', format('there are %s rows whose %s is %s', count, c_options.id, id),
                        'id must name a column of unique values. If id is omitted, the rows are numbered.')
    -- Equal ids are in the same task, except for dbdc, which routes points by site.
    FROM run_query(CASE c_options.algorithm
        WHEN 'dbdc' THEN 'SELECT id::text, count(*) FROM pg_temp.sqlmine_points p GROUP BY p.id HAVING count(*) > 1 LIMIT 1'
        ELSE build_task_query(run.plan, format(
            'SELECT id::text, count(*) FROM pg_temp.sqlmine_points p WHERE %s GROUP BY task_id, p.id HAVING count(*) > 1 LIMIT 1',
            build_task_filter(run.plan, 'task_id')), 'id text, count bigint') END) AS duplicates (id text, count bigint)
    WHERE c_options.id IS NOT NULL;
END $$;

-- Fills pg_temp.sqlmine_sampled_points with about sample_size points, selected by the hash of their id.
CREATE FUNCTION sample_points(run run, sample_size integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('sampled_points', format('AS SELECT * FROM run_query(%L) AS sampled (hash integer, %s %s)',
        format('SELECT hash, %s %s FROM pg_temp.sqlmine_points WHERE hash <= %s', list_group_names(run.source),
               render_axes(run.options, run.source, '{{name}}'),
               floor(2147483647 * least(1, sample_size * 10.0 / greatest((run.plan).row_count, 1)))),
        list_group_definitions(run.source), render_axes(run.options, run.source, '{{name}} float8')));
END $$;
