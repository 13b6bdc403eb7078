-- compare_segments: finds the conjunctions of conditions under which a target changed most unlike the rest.

CREATE FUNCTION describe_compare_segments() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"bins": 16, "top_k": 10, "holdout_fraction": 0.3}'::jsonb,
           '{source, target, group_by, groups, output}'::text[], '{segments}'::text[]
$$;

CREATE FUNCTION run_compare_segments(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_groups constant text[] := (run.options).groups;
    c_is_default_aggregate constant boolean := (run.options).aggregate IS NULL;
    v_source segment_source;
BEGIN
    PERFORM require_option(cardinality(c_groups) = 2 AND (c_groups[1] <> c_groups[2]) IS TRUE, 'groups', c_groups,
                           'two different values of group_by, the earlier first, such as ''{2026,2027}''');
    PERFORM require_castable('groups', c_groups, find_key_column((run.options).source, (run.options).group_by));
    run.options.aggregate := coalesce((run.options).aggregate, CASE
        WHEN has_class_target(run.options) OR (find_column((run.options).source, (run.options).target)).type = 'boolean'::regtype
        THEN 'mean' ELSE 'sum' END);
    PERFORM require_option((run.options).aggregate <> 'sum' OR (run.options).min_count IS NULL, 'min_count',
                           (run.options).min_count, 'omitted unless aggregate is mean');
    v_source := read_segment_source(run.options);
    IF (run.options).aggregate = 'sum' AND NOT has_relative_change() THEN
        PERFORM require_option(c_is_default_aggregate, 'aggregate', 'sum'::text,
                               'mean, because a total of target is near 0 or changes its sign, and has no relative change');
        PERFORM emit_warning(format('a total of %s is near 0 or changes its sign, so its mean is compared',
                                    (run.options).target));
        run.options.aggregate := 'mean';
    END IF;
    PERFORM log_options(run.options);
    PERFORM store_segments(run.options, v_source, (run.options).aggregate);
    -- Adding 0 converts a negative zero to 0.
    PERFORM publish_segments(run, CASE (run.options).aggregate
        WHEN 'sum' THEN $q$
            (segment).sum_a AS value_a, (segment).sum_b AS value_b, (segment).sum_b - (segment).sum_a AS change,
            (segment).sum_a * ((other_cases).sum_b / nullif((other_cases).sum_a, 0) - 1) + 0 AS expected_change$q$
        ELSE $q$
            (segment).sum_a / (segment).weight_a AS value_a, (segment).sum_b / (segment).weight_b AS value_b,
            compute_baseline('mean', segment) AS change, compute_baseline('mean', other_cases) AS expected_change$q$ END);
END $$;
