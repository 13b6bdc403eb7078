-- Returns the knee of the k-distance curve, for k = min_points. Distances are measured in a sample, and scaled to the full
-- source by the sample's estimated intrinsic dimension.
CREATE FUNCTION suggest_eps(run run) RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    v_scaled_k float8;
    v_measured_k integer;
    v_knee float8;
BEGIN
    PERFORM sample_points(run, 4000);
    v_scaled_k := greatest((run.options).min_points - 1, 1) * (SELECT count(*) FROM pg_temp.sqlmine_sampled_points)
                  / greatest((run.plan).row_count / 10.0, 1);
    v_measured_k := greatest(ceil(v_scaled_k), least(3, (run.options).min_points - 1));
    EXECUTE format($q$
        WITH k_distances AS MATERIALIZED (
            SELECT distances[least($1, cardinality(distances))] AS distance_k, distances[2 * $1] AS distance_2k
            FROM (SELECT ARRAY(SELECT sqrt(%s) FROM pg_temp.sqlmine_sampled_points b WHERE true %s
                               ORDER BY 1 OFFSET 1 LIMIT 2 * $1)
                  FROM (SELECT * FROM pg_temp.sqlmine_sampled_points ORDER BY hash LIMIT 300) a OFFSET 0) neighbors (distances)
        ), curve AS (
            SELECT * FROM (SELECT distance_k, percent_rank() OVER (ORDER BY distance_k) AS quantile
                           FROM k_distances WHERE distance_k > 0) ranked
            WHERE quantile <= 0.98
        )
        SELECT distance_k * ($2 / $1) ^ (SELECT coalesce(least(1, avg(ln(distance_2k / distance_k)) / ln(2)), 0)
                                         FROM k_distances WHERE distance_k > 0)
        FROM curve ORDER BY quantile - distance_k / (SELECT max(distance_k) FROM curve) DESC, distance_k LIMIT 1$q$,
        render_axes(run.options, run.source, '(a.{{name}} - b.{{name}}) ^ 2', ' + '),
        render_columns((run.source).group_by, ' AND ARRAY[a.g{{index}}] = ARRAY[b.g{{index}}]'))
    INTO v_knee USING v_measured_k, v_scaled_k;
    IF v_knee IS NULL THEN
        -- Every k-distance is 0: each point has enough duplicates to be a core point.
        EXECUTE format('SELECT sqrt(min(nullif(%s, 0))) / 2 FROM pg_temp.sqlmine_sampled_points b, '
                       '(SELECT * FROM pg_temp.sqlmine_sampled_points ORDER BY hash LIMIT 300) a',
                       render_axes(run.options, run.source, '(a.{{name}} - b.{{name}}) ^ 2', ' + '))
        INTO v_knee;
    END IF;
    v_knee := coalesce(convert_to_distance(v_knee, is_haversine(run.options)), 1);
    RETURN ceil(v_knee::numeric / rounding_step) * rounding_step
    FROM power(10::numeric, floor(log(v_knee))::integer - 1) rounding_step;
END $$;
