-- count_transitions: counts which item comes next after each item.

CREATE FUNCTION describe_count_transitions() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{}'::jsonb,
           '{source, sequence, ordered_by, item, output}'::text[], '{transitions}'::text[]
$$;

CREATE FUNCTION run_count_transitions(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_scan record := scan_source(find_sequence_columns(run));
BEGIN
    run := v_scan.run;
    PERFORM count_events(run, v_scan.source_rows_sql), check_item_options(run.options, run.source);
    PERFORM store_transition_counts(run, v_scan.source_rows_sql);
    PERFORM log_stage('count', 'counted the transitions');
    PERFORM publish_result(run, 'transitions', build_transitions_sql(run.source));
END $$;
