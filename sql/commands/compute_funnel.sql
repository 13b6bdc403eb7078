-- compute_funnel: counts the sequences that contain the first steps of a list, in order.

CREATE FUNCTION describe_compute_funnel() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{}'::jsonb,
           '{source, sequence, ordered_by, item, steps, output}'::text[], '{funnel}'::text[]
$$;

CREATE FUNCTION run_compute_funnel(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_scan record := scan_source(find_sequence_columns(run));
BEGIN
    PERFORM count_events(v_scan.run, v_scan.source_rows_sql);
    PERFORM publish_result(v_scan.run, 'funnel', build_funnel_sql(v_scan.run, v_scan.source_rows_sql));
END $$;
