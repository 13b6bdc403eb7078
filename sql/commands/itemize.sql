-- itemize: converts wide tables to (basket, item) rows, and discretizes their numeric columns.

CREATE FUNCTION describe_itemize() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"bins": 4, "method": "equal_frequency", "max_results": 2000000000}'::jsonb,
           '{source, output}'::text[], '{itemized, bins}'::text[]
$$;

CREATE FUNCTION run_itemize(run run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_options('{id}', serialize_options(run.options)) WHERE (run.options).join_with IS NOT NULL;
    PERFORM list_attributes(run.options);
    -- The metadata must store the target's attribute name, which is the prefix of its items.
    run.options := jsonb_populate_record(run.options, jsonb_build_object(
        'target', (SELECT name FROM pg_temp.sqlmine_attributes WHERE is_target)));
    PERFORM read_cells(run.options);
    PERFORM check_ids(run.options);
    PERFORM skip_rows_without_target(run.options);
    PERFORM make_bins(run.options);
    PERFORM publish_result(run, 'bins', $q$
        SELECT attributes.name AS attribute, bins.item, bins.range, bins.count, attributes.is_target
        FROM pg_temp.sqlmine_item_bins bins JOIN pg_temp.sqlmine_attributes attributes USING (attribute_id)
        ORDER BY bins.attribute_id, bins.range, bins.item$q$);
    PERFORM publish_result(run, 'itemized', $q$
        WITH items AS MATERIALIZED (
            SELECT cells.basket, bins.item
            FROM pg_temp.sqlmine_cells cells JOIN pg_temp.sqlmine_item_bins bins USING (attribute_id, category)
            UNION ALL
            SELECT cells.basket, bins.item
            FROM pg_temp.sqlmine_cells cells
            JOIN pg_temp.sqlmine_item_bins bins
                ON bins.attribute_id = cells.attribute_id AND bins.range IS NOT NULL AND cells.numeric_value <@ bins.range
        )
        TABLE items
        UNION ALL
        SELECT basket, NULL
        FROM (SELECT basket FROM pg_temp.sqlmine_cells WHERE attribute_id < 0
              EXCEPT SELECT basket FROM items) empty_baskets$q$);
    EXECUTE format('ANALYZE %s', get_result_table_name(run.output, 'itemized'));
END $$;
