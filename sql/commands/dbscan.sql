-- dbscan: density-based clustering, either exact or by DBDC.

CREATE FUNCTION describe_dbscan() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "exact", "metric": "euclidean", "min_points": 5, "max_results": 2000000000}'::jsonb,
           '{source, features, output}'::text[], '{points, clusters}'::text[]
$$;

CREATE FUNCTION run_dbscan(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_options options := run.options;
BEGIN
    PERFORM lock_and_validate_output(run.options, run.output, '{models}') WHERE v_options.algorithm = 'dbdc';
    run := read_points(run);
    IF v_options.eps IS NULL THEN
        v_options.eps := suggest_eps(run);
        run.options := v_options;
        PERFORM check_points(run);
        PERFORM emit_warning(format(
            'eps was not specified, so the run chose eps => %s, the knee of a sample''s k-distance curve', v_options.eps));
        PERFORM log_options(v_options);
    END IF;
    IF v_options.algorithm = 'dbdc' THEN
        PERFORM cluster_by_sites(run);
    ELSE
        PERFORM cluster_exactly(run);
    END IF;
    PERFORM number_clusters(run);
    PERFORM publish_clusters(run);
    IF v_options.algorithm = 'dbdc' THEN
        PERFORM publish_models(run);
    ELSE
        PERFORM empty_stale_result(run, 'models');
    END IF;
END $$;
