-- Reads a stored table of itemsets, which is the input of derive_rules.

-- The group columns of a result table are those before first_result_column.
CREATE FUNCTION find_group_columns(relation regclass, first_result_column text) RETURNS source_column[]
LANGUAGE sql AS $$
    SELECT ARRAY(SELECT find_column(relation, column_name)
                 FROM unnest(column_names[: array_position(column_names, first_result_column) - 1]) column_name)
    FROM get_result_columns(relation) column_names
$$;

-- Fills the dictionary, and returns a query for the encoded itemsets.
CREATE FUNCTION encode_stored_itemsets(source source_description, itemsets_table regclass) RETURNS text
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    PERFORM create_temporary_table('stored_occurrences', render_sql($q$AS
        SELECT *, dense_rank() OVER (PARTITION BY group_id ORDER BY item)::integer AS item_id
        FROM (SELECT itemset_id, group_id, {{group_columns}} count, basket_count, unnest(items) {{collation}} AS item
              FROM (SELECT row_number() OVER () AS itemset_id, dense_rank() OVER ({{group_order}})::integer - 1 AS group_id,
                           {{renamed_group_columns}} items, count, round(count / support) AS basket_count
                    FROM ({{stored_rows}}) stored_rows) itemsets) occurrences$q$, jsonb_build_object(
        'group_columns', list_group_names(source),
        'collation', (source.item).fast_collation,
        'group_order', 'ORDER BY ' || nullif(render_columns(source.group_by, '{{name:identifier}}', ', '), ''),
        'renamed_group_columns', render_columns(source.group_by, '{{name:identifier}} AS g{{index}}, '),
        'stored_rows', omit_rows_in_dry_run('TABLE ' || itemsets_table))));
    EXECUTE render_sql($q$
        INSERT INTO pg_temp.sqlmine_groups (group_id, {{group_columns}} basket_count, items)
        SELECT group_id, {{group_columns}} max(basket_count), array_agg(item ORDER BY item_id)
        FROM (SELECT group_id, {{group_columns}} item_id, item, max(basket_count) AS basket_count
              FROM pg_temp.sqlmine_stored_occurrences GROUP BY group_id, {{group_columns}} item_id, item) distinct_items
        GROUP BY {{group_columns}} group_id$q$, jsonb_build_object(
        'group_columns', list_group_names(source)));
    INSERT INTO pg_temp.sqlmine_items (item) SELECT unnest(items) FROM pg_temp.sqlmine_groups;
    RETURN 'SELECT group_id, array_agg(item_id ORDER BY item_id), count FROM pg_temp.sqlmine_stored_occurrences '
           'GROUP BY itemset_id, group_id, count';
END $$;
