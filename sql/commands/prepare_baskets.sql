-- prepare_baskets: reads a source once, and stores its tid lists as a source for the other basket routines.

CREATE FUNCTION describe_prepare_baskets() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{}'::jsonb,
           '{source, item, output}'::text[], '{prepared}'::text[]
$$;

CREATE FUNCTION run_prepare_baskets(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_table_name constant text := get_result_table_name(run.output, 'prepared');
    v_source source_description := find_source_columns(run.options);
    c_columns constant text := concat(
        get_stored_partition_columns(format_column_type(v_source.item, is_array => true)),
        render_columns(v_source.group_by, ', g{{index}} {{type}} {{collation}}'),
        render_columns(v_source.basket, ', b{{index}} {{type}}[] {{collation}}'));
BEGIN
    v_source.keeps_basket_ids := true;
    run.source := v_source;
    run := read_source(run);
    run.output.extra_metadata := jsonb_build_object('source_columns', jsonb_build_object(
        'basket', ARRAY(SELECT name FROM unnest(v_source.basket)), 'group_by', ARRAY(SELECT name FROM unnest(v_source.group_by)),
        'item', (v_source.item).name, 'label', (v_source.label).name));
    PERFORM write_table(run, 'prepared', build_empty_query(c_columns));
    PERFORM disable_compression(c_table_name::regclass),
            distribute_result_table(run.plan, c_table_name::regclass, 'partition_hash');
    PERFORM log_result_table(run.output, 'prepared', insert_task_rows(
        run.plan, format('%s (%s)', c_table_name, quote_identifiers(get_result_columns(c_table_name::regclass))), c_columns,
        build_serialized_partitions_sql(run.plan, 'coalesce(partition_id, 0)',
                                        render_columns(v_source.group_by, ', g{{index}}')
                                        || render_columns(v_source.basket, ', b{{index}}'))));
END $$;
