-- find_segments: finds the conjunctions of conditions under which a target is highest or lowest.

CREATE FUNCTION describe_find_segments() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"direction": "high", "bins": 16, "top_k": 10, "holdout_fraction": 0.3}'::jsonb,
           '{source, target, output}'::text[], '{segments}'::text[]
$$;

CREATE FUNCTION run_find_segments(run run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM store_segments(run.options, read_segment_source(run.options), 'level');
    PERFORM publish_segments(run, format($q$
        size, (segment).weight_a::%1$s AS count, (new_cases).weight_a::%1$s AS new_count,
        compute_baseline('level', segment) AS mean, compute_baseline('level', all_cases) AS baseline,
        (segment).sum_a - (segment).weight_a * compute_baseline('level', all_cases) AS excess, p_value$q$,
        CASE WHEN (run.options).weight IS NULL THEN 'bigint' ELSE 'float8' END));
END $$;
