-- Item labels that come from another table, and the label columns of result tables.

CREATE FUNCTION has_labels(source source_description) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (source.label).name IS NOT NULL OR source.label_query IS NOT NULL
$$;

-- Returns a query for the (item_text, label) rows of options.label_source, after checking that its key is unique.
CREATE FUNCTION build_label_source_sql(options options) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_key constant source_column := find_key_column(options.label_source, coalesce(options.label_key, options.item));
    c_query constant text := format('SELECT %I::text COLLATE "C" AS item_text, %I::text AS label FROM %s', c_key.name,
                                    (find_column(options.label_source, options.label)).name, options.label_source);
    v_repeated_key text;
BEGIN
    EXECUTE 'SELECT * FROM ' || read_as_caller(
        format('SELECT item_text FROM (%s) labels WHERE item_text IS NOT NULL GROUP BY 1 HAVING count(*) > 1 ORDER BY 1 LIMIT 1',
               c_query), 'item_text text')
    INTO v_repeated_key;
    PERFORM raise_error('invalid source',
                        format('label_key "%s" repeats in %s: several rows have the value "%s"', c_key.name,
                               options.label_source, v_repeated_key),
                        'Set label_key to a unique column, or label_source to a view with one row per item.')
    WHERE v_repeated_key IS NOT NULL;
    RETURN c_query;
END $$;

-- Sets the labels of pg_temp.sqlmine_items from source.label_query.
-- Items and keys are compared as text, so their types may differ.
CREATE FUNCTION look_up_item_labels(source source_description) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_row_count bigint;
BEGIN
    EXECUTE format('UPDATE pg_temp.sqlmine_items i SET label = source_rows.label FROM %s '
                   'WHERE item_text = i.item::text COLLATE "C"',
                   read_as_caller(source.label_query, 'item_text text, label text'));
    GET DIAGNOSTICS v_row_count = ROW_COUNT;
    PERFORM emit_warning(format('no item matches a key of label_source, so none has a label; the items are such as "%s"', item))
    FROM pg_temp.sqlmine_items WHERE v_row_count = 0 LIMIT 1;
END $$;

-- An expression for the labels of an array of items. labels_query returns (item, label); an item with no label is its own.
CREATE FUNCTION build_label_array_sql(items_sql text, labels_query text DEFAULT 'TABLE pg_temp.sqlmine_items') RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('ARRAY(SELECT coalesce((SELECT jsonb_object_agg(item::text, label) FROM (%s) labels) ->> member::text, '
                  'member::text) FROM unnest(%s) member)', labels_query, items_sql)
$$;

-- A select-list entry, <column_prefix>_labels, with the labels of an array of items. NULL if the run has no labels.
CREATE FUNCTION build_labels_sql(source source_description, items_sql text, column_prefix text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format(', %s AS %s_labels', build_label_array_sql(items_sql), column_prefix) WHERE has_labels(source)
$$;

-- If the run has labels, appends to a query a text column for each array of items, for tools that cannot show arrays.
CREATE FUNCTION append_label_columns(source source_description, query text, item_columns text[], label_columns text[])
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN NOT has_labels(source) THEN query ELSE format(
        'SELECT result.*, %s FROM (%s) result',
        string_agg(format('array_to_string(%s, '' + '') AS %s', build_label_array_sql('result.' || item_column), label_column),
                   ', '), query) END
    FROM unnest(item_columns, label_columns) columns (item_column, label_column)
$$;
