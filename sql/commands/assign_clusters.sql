-- assign_clusters: labels new points with the clusters of a stored dbscan result.

CREATE FUNCTION describe_assign_clusters() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"max_results": 2000000000}'::jsonb,
           '{source, model, output}'::text[], '{labels}'::text[]
$$;

-- A new point gets the cluster of the nearest core point within eps or, for dbdc, of the nearest representative within
-- greatest(eps, radius).
CREATE FUNCTION run_assign_clusters(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_options options := run.options;
    v_model_options jsonb := get_result_options(v_options.model);
    c_model_kind constant text := CASE v_model_options ->> 'algorithm' WHEN 'dbdc' THEN 'models' ELSE 'points' END;
    c_model_table constant regclass := find_sibling_table(v_options.model, c_model_kind);
BEGIN
    IF NOT coalesce(v_model_options ? 'min_points', false) THEN
        PERFORM raise_error('unusable result', format('model %s is not a result of dbscan, or is a copy', v_options.model),
                            'Set model to the table of points that dbscan wrote, such as shops_points.');
    ELSIF c_model_table IS NULL THEN
        PERFORM raise_error('unusable result',
                            format('the table of %s for model %s is missing or unreadable', c_model_kind, v_options.model),
                            'Obtain the SELECT privilege on it, or call dbscan again.');
    END IF;
    -- If features names the same columns as the model, they are matched by name, and otherwise by position.
    IF v_options.features IS NULL
       OR parse_column_list(v_options.source, 'features', v_options.features)
              <@ parse_column_list(v_options.source, 'features', v_model_options ->> 'features')
          AND parse_column_list(v_options.source, 'features', v_options.features)
              @> parse_column_list(v_options.source, 'features', v_model_options ->> 'features') THEN
        v_options.features := v_model_options ->> 'features';
    END IF;
    v_options.metric := v_model_options ->> 'metric';
    v_options.group_by := v_model_options ->> 'group_by';
    v_options.eps := (v_model_options -> 'eps')::float8;
    v_options.algorithm := 'exact';
    run.options := v_options;
    run := read_points(run);
    PERFORM require_option(
        cardinality((run.source).features)
            = cardinality(parse_column_list(v_options.source, 'features', v_model_options ->> 'features')),
        'features', v_options.features, format('as many columns as the model has: %s', v_model_options ->> 'features'));

    PERFORM publish_result(run, 'labels', build_assignment_query(run, c_model_table, c_model_kind));
END $$;
