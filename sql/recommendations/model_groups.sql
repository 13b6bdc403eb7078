-- The groups of a stored model. A group is identified by its group values: the text of each of its group_by columns.

CREATE FUNCTION find_model_group_columns(model regclass) RETURNS source_column[]
LANGUAGE sql AS $$
    SELECT find_group_columns(model, CASE WHEN 'antecedent' = ANY (get_result_columns(model)) THEN 'antecedent' ELSE 'item' END)
$$;

-- An expression for a row's group values. template names a column, and defaults to its own name.
CREATE FUNCTION build_group_values_sql(group_columns source_column[], template text DEFAULT '{{name:identifier}}') RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('(ARRAY[%s]::text[] COLLATE "C")', render_columns(group_columns, template || '::text COLLATE "C"', ', '))
$$;

-- A condition for the rows of one group. It is true if group_values is NULL.
CREATE FUNCTION build_group_condition(group_columns source_column[], group_values text[]) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_option(cardinality(group_values) = cardinality(group_columns), 'group_values', group_values,
                           coalesce('a value for each of ' || format_name_list(nullif(ARRAY(
                               SELECT name FROM unnest(group_columns)), '{}')), 'omitted, because the result has no groups'));
    RETURN coalesce((
        SELECT string_agg(CASE WHEN group_values[index] IS NULL THEN format('%I IS NULL', group_columns[index].name)
                               ELSE format('%I = %L', group_columns[index].name, group_values[index]) END, ' AND ')
        FROM generate_subscripts(group_values, 1) index), 'true');
END $$;

-- A FROM item with the rows of a table's group, or with all rows if group_values is NULL.
CREATE FUNCTION build_group_rows_sql(result_table regclass, group_values text[]) RETURNS text
LANGUAGE sql AS $$
    SELECT CASE WHEN group_values IS NULL THEN result_table::text
                ELSE format('(SELECT * FROM %s WHERE %s)', result_table,
                            build_group_condition(find_model_group_columns(result_table), group_values)) END
$$;

CREATE FUNCTION require_single_group(model regclass, group_values text[]) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_error('unusable result', format('%s contains the results of several groups', model),
                       format('Set group_values to a value of %s.',
                              render_columns(group_columns, '{{name:identifier}}', ' and ')))
    FROM (SELECT find_model_group_columns(model)) model_columns (group_columns)
    WHERE group_columns <> '{}' AND group_values IS NULL
$$;

-- It is not an error, because a group that has no rules has no rows either.
CREATE FUNCTION warn_of_unknown_group(model regclass, group_values text[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    v_group_names text[];
BEGIN
    EXECUTE format($q$SELECT array_agg(DISTINCT array_to_string(%s, ', ')) FROM %s
                      WHERE NOT EXISTS (SELECT FROM %s group_rows)$q$,
                   build_group_values_sql(find_model_group_columns(model)), model, build_group_rows_sql(model, group_values))
    INTO v_group_names;
    PERFORM emit_warning(format('%s has no rows for the group "%s"; its groups are %s', model,
                                array_to_string(group_values, ', '), format_name_list(v_group_names)))
    WHERE v_group_names IS NOT NULL;
END $$;

-- Resolves the source's columns, including those of the model's groups.
CREATE FUNCTION find_model_source_columns(options options) RETURNS source_description
LANGUAGE plpgsql AS $$
BEGIN
    options.group_by := format_model_group_by(options.model);
    RETURN find_source_columns(options);
END $$;

-- The model's group columns, as a value of the option group_by.
CREATE FUNCTION format_model_group_by(model regclass) RETURNS text
LANGUAGE sql AS $$
    SELECT array_agg(name)::text FROM unnest(find_model_group_columns(model))
$$;
