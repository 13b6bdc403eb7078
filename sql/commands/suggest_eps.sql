-- suggest_eps: estimates eps for dbscan, and writes no table.

CREATE FUNCTION describe_suggest_eps() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "exact", "metric": "euclidean", "min_points": 5}'::jsonb,
           '{source, features}'::text[], NULL::text[]
$$;

CREATE FUNCTION run_suggest_eps(run run) RETURNS float8
LANGUAGE sql AS $$
    SELECT suggest_eps(read_points(run))
$$;
