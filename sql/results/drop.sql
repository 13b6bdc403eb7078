-- Drops an output's managed tables of these kinds, and returns their count. Fails if a view depends on one.
CREATE FUNCTION drop_results(options options, output output_target, kinds text[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    v_table_names text[] := ARRAY(
        SELECT DISTINCT name FROM unnest(kinds) kind, get_result_table_name(output, kind) name
        WHERE is_managed_table(find_relation(name), kind));
    v_dependent_objects text;
BEGIN
    IF v_table_names <> '{}' THEN
        PERFORM execute_ddl('DROP TABLE ' || array_to_string(v_table_names, ', '));
    END IF;
    RETURN cardinality(v_table_names);
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS v_dependent_objects = PG_EXCEPTION_DETAIL;
    PERFORM raise_error('output conflict',
                        format('the tables of output %s cannot be dropped: %s', options.output, v_dependent_objects),
                        'Drop the dependent objects first.');
    RETURN NULL;
END $$;
