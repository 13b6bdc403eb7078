-- mine_sequences: finds the frequent sequential patterns, and derives their rules.

CREATE FUNCTION describe_mine_sequences() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"min_confidence": 0.5}'::jsonb,
           '{source, sequence, ordered_by, item, output}'::text[], '{sequences, rules}'::text[]
$$;

CREATE FUNCTION run_mine_sequences(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    v_pattern_count bigint;
BEGIN
    PERFORM drop_state(run.options, run.output) WHERE c_options.replace;
    run := read_source(find_sequence_columns(run));
    PERFORM find_requested_sequences(run);
    PERFORM keep_top_patterns(c_options.top_k) WHERE c_options.top_k IS NOT NULL;
    PERFORM keep_distinct_patterns(30) WHERE selects_distinct_patterns(c_options);
    v_pattern_count := (SELECT count(*) FROM pg_temp.sqlmine_sequential_patterns WHERE is_selected);
    IF v_pattern_count > c_options.max_results AND has_fixed_threshold(c_options) THEN
        PERFORM raise_sequence_limit_error(run, 0);
    ELSIF v_pattern_count > c_options.max_results THEN
        PERFORM raise_result_limit_error(
            c_options, 'patterns', 'Raise max_results.' || format_suggestions(format_max_results_option(v_pattern_count)));
    END IF;
    PERFORM log_level(size, NULL, count, NULL)
    FROM (SELECT cardinality(item_ids) AS size, count(*) FROM pg_temp.sqlmine_sequential_patterns GROUP BY 1) levels
    ORDER BY size;
    PERFORM log_stage('sequences', format('found %s patterns', format_count(count(*)))) FROM pg_temp.sqlmine_sequential_patterns;
    PERFORM publish_sequences(run);
END $$;
