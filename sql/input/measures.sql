-- Resolves the options value and customer into expressions on the source's rows.

CREATE FUNCTION build_line_value_sql(options options, source source_description) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant source_column[] := find_key_columns(source.relation, 'value', options.value);
BEGIN
    PERFORM require_option(get_type_category(c.type) = 'number', 'value', format('"%s", which has type %s', c.name, c.type),
                           'a numeric column, or a list of numeric columns to multiply')
    FROM unnest(c_columns) c;
    PERFORM require_option(NOT (source.item).is_array, 'value', options.value, 'omitted when item is an array column')
    WHERE options.value IS NOT NULL;
    RETURN (SELECT string_agg(build_numeric_cast(c_columns[index]), ' * ') FROM generate_subscripts(c_columns, 1) index);
END $$;

-- As text, a customer has the same key in two tables, even if their column types differ. NULL if customer is NULL.
CREATE FUNCTION build_customer_hash_sql(relation regclass, customer text) RETURNS text
LANGUAGE sql AS $$
    SELECT format('hashtextextended((%s) COLLATE "C", 0)',
                  render_columns(find_key_columns(relation, 'customer', customer), '{{name:identifier}}::text',
                                 ' || chr(31) || '))
    WHERE customer IS NOT NULL
$$;

CREATE FUNCTION find_measure_columns(options options, source source_description) RETURNS source_description
LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(options.value, options.customer) IS NULL THEN
        RETURN source;
    END IF;
    PERFORM require_option(NOT is_prepared_table(options.source), 'value and customer', 'used with prepared baskets'::text,
                           'used with the original source, because prepared baskets do not store those columns');
    source.line_value_sql := build_line_value_sql(options, source);
    source.customer_key_sql := build_customer_hash_sql(source.relation, options.customer);
    RETURN source;
END $$;
