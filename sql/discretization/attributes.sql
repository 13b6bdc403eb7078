-- Reads the wide tables of itemize. pg_temp.sqlmine_cells has one row per cell, with a numeric_value or a category. Each row of
-- the nth source table also has a marker cell, whose attribute_id is -n.

CREATE FUNCTION list_attributes(options options) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_requested_names text[] := parse_column_list(options.source, 'attributes', options.attributes);
BEGIN
    PERFORM create_temporary_table('attributes', '(
        attribute_id integer, name text, table_index integer, column_name text, type_category text, is_target boolean)');
    INSERT INTO pg_temp.sqlmine_attributes
    SELECT row_number() OVER (ORDER BY table_index, attnum),
           -- The relation for a file or a query has no stable name, so its index qualifies an ambiguous column name.
           CASE WHEN count(*) OVER (PARTITION BY attname) = 1 THEN '' WHEN relpersistence = 'p' THEN relname || '.'
                ELSE 'table' || table_index || '.' END || attname,
           table_index, attname, replace(get_type_category(atttypid), 'duration', 'categorical'), false
    FROM unnest(options.source || options.join_with) WITH ORDINALITY tables (relation, table_index)
    JOIN pg_class ON oid = relation
    JOIN pg_attribute ON attrelid = relation AND attnum > 0 AND NOT attisdropped AND attname::text IS DISTINCT FROM options.id;

    PERFORM raise_unknown_column_error(options.source, requested_name)
    FROM unnest(v_requested_names || options.target || ARRAY(SELECT jsonb_object_keys(options.cuts))) requested_name
    WHERE requested_name IS NOT NULL
      AND NOT EXISTS (SELECT FROM pg_temp.sqlmine_attributes WHERE requested_name IN (name, column_name));
    UPDATE pg_temp.sqlmine_attributes SET is_target = true WHERE options.target IN (name, column_name);
    PERFORM require_option(count(*) < 2, 'target', options.target, 'one of ' || format_name_list(array_agg(name)))
    FROM pg_temp.sqlmine_attributes WHERE is_target;

    IF options.bins_from IS NOT NULL THEN
        PERFORM require_option((SELECT count(*) FROM pg_attribute
                                WHERE attrelid = options.bins_from AND attname IN ('attribute', 'item', 'range')) = 3,
                               'bins_from', options.bins_from, 'a bins table that itemize created, such as people_bins');
        PERFORM copy_as_caller('stored_bins', 'attribute text, item text, range numrange',
                               format('SELECT attribute, item, range FROM %s', options.bins_from));
        PERFORM emit_warning(format('only one of source and bins_from (%s) has %s, which produces no items', options.bins_from,
                                    format_name_list(array_agg(name))))
        FROM (SELECT DISTINCT attribute FROM pg_temp.sqlmine_stored_bins) stored (name)
        FULL JOIN pg_temp.sqlmine_attributes attributes USING (name)
        WHERE (stored.name IS NULL OR attributes.name IS NULL) AND options.attributes IS NULL HAVING count(*) > 0;
        DELETE FROM pg_temp.sqlmine_attributes
        WHERE name NOT IN (SELECT attribute FROM pg_temp.sqlmine_stored_bins) AND NOT is_dry_run();
        -- A categorical attribute stays categorical, even if all its values in this batch are numeric.
        UPDATE pg_temp.sqlmine_attributes SET type_category = 'categorical'
        WHERE name IN (SELECT attribute FROM pg_temp.sqlmine_stored_bins WHERE range IS NULL);
    END IF;
    DELETE FROM pg_temp.sqlmine_attributes
    WHERE v_requested_names <> '{}' AND NOT is_target AND NOT ARRAY[name, column_name] && v_requested_names;
    PERFORM require_option(count(*) > 0, 'source', options.source, 'a table with at least one column to convert to items')
    FROM pg_temp.sqlmine_attributes;
END $$;

-- One statement reads all the tables. Dates are converted to days since 1970, and timestamps to seconds since 1970.
CREATE FUNCTION read_cells(options options) RETURNS void
LANGUAGE plpgsql SET default_statistics_target = 10 AS $$
DECLARE
    v_id_column source_column := CASE WHEN options.id IS NULL THEN make_column('bigint')
                                      ELSE find_key_column(options.source, options.id) END;
BEGIN
    PERFORM find_key_column(relation, options.id) FROM unnest(options.join_with) relation;
    PERFORM copy_as_caller('cells',
        format('basket %s, attribute_id integer, numeric_value numeric, category text COLLATE "C"',
               format_column_type(v_id_column)),
        format('SELECT * FROM (%s) cells WHERE numeric_value <> ''NaN'' OR category IS NOT NULL',
               string_agg(cells_sql, ' UNION ALL ')))
    FROM (SELECT render_sql($q$
              SELECT {{basket}} AS basket, unnest({{attribute_ids:literal}}::integer[]) AS attribute_id,
                     unnest(ARRAY[NULL {{numeric_values}}]::numeric[]) AS numeric_value,
                     unnest(ARRAY['' {{categories}}]::text[]) AS category
              FROM {{relation}}$q$,
              jsonb_build_object(
                  'basket', coalesce(quote_ident(options.id) || '::' || format_column_type(v_id_column), 'row_number() OVER ()'),
                  'attribute_ids', (-table_index::integer || array_remove(array_agg(attribute_id), NULL))::text,
                  'numeric_values', string_agg(CASE type_category
                      WHEN 'number' THEN format(', %s', build_numeric_cast(find_column(relation, column_name)))
                      WHEN 'boolean' THEN format(', %I::boolean::integer', column_name)
                      WHEN 'date' THEN format(', extract(epoch FROM %I) / 86400', column_name)
                      WHEN 'timestamp' THEN format(', extract(epoch FROM %I)', column_name)
                      WHEN 'categorical' THEN ', NULL' END, ''),
                  'categories', string_agg(CASE WHEN type_category = 'categorical'
                                                THEN format(', %I::text COLLATE "C"', column_name)
                                                WHEN type_category <> 'categorical' THEN ', NULL' END, ''),
                  'relation', relation::text)) AS cells_sql
          FROM unnest(options.source || options.join_with) WITH ORDINALITY tables (relation, table_index)
          LEFT JOIN pg_temp.sqlmine_attributes USING (table_index)
          GROUP BY table_index, relation) by_table;
    EXECUTE format('ANALYZE %s (attribute_id)', get_work_table('cells'));
END $$;

CREATE FUNCTION check_ids(options options) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_error('invalid source',
                       format('%s has %s', (options.source || options.join_with)[-attribute_id],
                              coalesce(format('%s rows', count(*)) || ' whose ' || options.id || ' is ' || basket::text,
                                       'a row whose ' || options.id || ' is NULL')),
                       'The id column must be unique and not NULL. Without id, the rows are numbered.')
    FROM pg_temp.sqlmine_cells WHERE attribute_id < 0 AND options.id IS NOT NULL
    GROUP BY attribute_id, basket HAVING count(*) > 1 OR basket IS NULL
$$;

CREATE FUNCTION skip_rows_without_target(options options) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_target_attribute_id integer := (SELECT attribute_id FROM pg_temp.sqlmine_attributes WHERE is_target);
    v_row_count bigint := (SELECT count(DISTINCT basket) FROM pg_temp.sqlmine_cells WHERE attribute_id < 0);
    v_skipped_row_count bigint := 0;
BEGIN
    IF v_target_attribute_id IS NOT NULL THEN
        v_skipped_row_count :=
            v_row_count - (SELECT count(*) FROM pg_temp.sqlmine_cells WHERE attribute_id = v_target_attribute_id);
    END IF;
    IF v_skipped_row_count > 0 THEN
        DELETE FROM pg_temp.sqlmine_cells cell
        WHERE NOT EXISTS (SELECT FROM pg_temp.sqlmine_cells target_cell
                          WHERE target_cell.attribute_id = v_target_attribute_id
                            AND ARRAY[target_cell.basket] = ARRAY[cell.basket]);
        PERFORM emit_warning(format('skipped %s of %s rows, where %s is NULL', format_count(v_skipped_row_count),
                                    format_count(v_row_count), options.target));
    END IF;
    PERFORM update_run_log(jsonb_build_object('input', jsonb_build_object(
        'rows', v_row_count, 'baskets', v_row_count - v_skipped_row_count, 'rows_without_target', v_skipped_row_count)));
    PERFORM log_stage('read', format('read %s rows', format_count(v_row_count)));
END $$;
