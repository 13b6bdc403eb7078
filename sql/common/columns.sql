-- Resolves and validates the source columns that options name, and renders them as SQL.

CREATE FUNCTION raise_unknown_column_error(relation regclass, name text) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_error('unknown column', format('column "%s" is not in %s', name, relation),
                       concat('Did you mean "' || find_similar_name(name, column_names) || '"? ',
                              'The columns are ', array_to_string(column_names, ', '), '.'))
    FROM get_column_names(relation) column_names
$$;

CREATE FUNCTION get_base_type(type regtype) RETURNS regtype
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN typtype = 'd' THEN get_base_type(typbasetype) ELSE type END FROM pg_type WHERE oid = type
$$;

CREATE FUNCTION get_type_category(type regtype) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN base = ANY ('{int2, int4, int8, float4, float8, numeric, money}'::regtype[]) THEN 'number'
                WHEN base = ANY ('{timestamp, timestamptz}'::regtype[]) THEN 'timestamp'
                WHEN base = ANY ('{time, interval}'::regtype[]) THEN 'duration'
                WHEN base = ANY ('{boolean, date}'::regtype[]) THEN base::text ELSE 'categorical' END
    FROM get_base_type(type) base
$$;

CREATE FUNCTION find_column(relation regclass, name text) RETURNS source_column
LANGUAGE plpgsql AS $$
DECLARE
    v_column source_column;
BEGIN
    SELECT a.attname, storage.type, format_type(storage.type, -1),
           coalesce('COLLATE ' || c.oid::regcollation, ''),
           CASE WHEN c.collisdeterministic THEN 'COLLATE pg_catalog."C"'
                ELSE coalesce('COLLATE ' || c.oid::regcollation, '') END,
           t.typcategory = 'A', NULL
    INTO v_column
    FROM pg_attribute a
    JOIN pg_type t ON t.oid = get_base_type(a.atttypid)
    JOIN pg_type value_type ON value_type.oid = CASE WHEN t.typcategory = 'A' THEN t.typelem ELSE a.atttypid END
    -- Work tables contain NULLs, so a NOT NULL domain is replaced by its base type.
    CROSS JOIN LATERAL (SELECT CASE WHEN value_type.typnotnull THEN get_base_type(value_type.oid)::oid
                                    ELSE value_type.oid END) storage (type)
    LEFT JOIN pg_collation c ON c.oid = a.attcollation
    WHERE a.attrelid = relation AND a.attname::text = find_column.name AND a.attnum > 0 AND NOT a.attisdropped;
    IF NOT FOUND THEN
        PERFORM raise_unknown_column_error(relation, name);
    END IF;
    RETURN v_column;
END $$;

-- A real is cast through text, because its direct cast to numeric preserves only six digits.
CREATE FUNCTION build_numeric_cast(numeric_column source_column) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('%I%s::numeric', numeric_column.name,
                  CASE get_base_type(numeric_column.type) WHEN 'real'::regtype THEN '::text' END)
$$;

CREATE FUNCTION is_key_type(type regtype) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT hash_array(ARRAY[value]) FROM (SELECT (NULL::%s[])[1] AS value) probe ORDER BY value', type);
    RETURN true;
EXCEPTION WHEN undefined_function THEN
    RETURN false;
END $$;

CREATE FUNCTION require_castable(option_name text, option_values text[], typed_column source_column) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %L::%s[]', option_values, typed_column.type_sql);
EXCEPTION WHEN data_exception THEN
    PERFORM require_option(false, option_name, option_values, format('values of type %s', typed_column.type));
END $$;

-- Like find_column, but requires a type that supports sorting, equality and hashing.
CREATE FUNCTION find_key_column(relation regclass, name text, allow_array boolean DEFAULT false)
RETURNS source_column LANGUAGE plpgsql AS $$
DECLARE
    v_column source_column := find_column(relation, name);
BEGIN
    IF v_column.is_array AND NOT allow_array THEN
        PERFORM raise_error('invalid source', format('column "%s" is an array', name),
                            'Only item may be an array column. Specify a scalar column.');
    END IF;
    IF NOT is_key_type(v_column.type) THEN
        PERFORM raise_error('invalid source',
                            format('column "%s" has type %s, which cannot be both sorted and hashed', name, v_column.type),
                            'Use a view that casts the column to text or a numeric type as the source.');
    END IF;
    RETURN v_column;
END $$;

-- value is one column name, or a list such as '{member,day}'.
CREATE FUNCTION parse_column_list(relation regclass, option_name text, value text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    v_names text[] := array_remove(ARRAY[value], NULL);
BEGIN
    IF value ~ '^\{|,' AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attname::text = value) THEN
        BEGIN
            v_names := (CASE WHEN value LIKE '{%' THEN value ELSE '{' || value || '}' END)::text[];
        EXCEPTION WHEN invalid_text_representation THEN
            v_names := '{}';
        END;
        PERFORM require_option(cardinality(v_names) > 0
                               AND cardinality(v_names) = (SELECT count(DISTINCT name) FROM unnest(v_names) name),
                               option_name, value, 'a column name, or a list of distinct column names such as ''{member,day}''');
    END IF;
    RETURN v_names;
END $$;

CREATE FUNCTION find_key_columns(relation regclass, option_name text, value text) RETURNS source_column[]
LANGUAGE sql AS $$
    SELECT ARRAY(SELECT find_key_column(relation, name) FROM unnest(parse_column_list(relation, option_name, value)) name)
$$;

CREATE FUNCTION make_column(type_sql text, collation_sql text DEFAULT '') RETURNS source_column
LANGUAGE sql IMMUTABLE
RETURN ROW(NULL, NULL, type_sql, collation_sql, collation_sql, false, NULL)::source_column;

-- Repeats a template for each column. It binds {{index}}, {{name}}, {{type}}, {{collation}} (the declared one) and
-- {{fast_collation}}.
CREATE FUNCTION render_columns(columns source_column[], template text, separator text DEFAULT '') RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_fragments text[] := '{}'::text[];
    v_column source_column;
BEGIN
    FOREACH v_column IN ARRAY coalesce(columns, '{}') LOOP
        v_fragments := v_fragments || render_sql(template, jsonb_build_object(
            'index', cardinality(v_fragments) + 1, 'name', v_column.name, 'type', v_column.type_sql,
            'collation', v_column.declared_collation, 'fast_collation', v_column.fast_collation));
    END LOOP;
    RETURN array_to_string(v_fragments, separator);
END $$;

-- The column's type with its declared collation, for result tables.
CREATE FUNCTION format_column_type(typed_column source_column, is_array boolean DEFAULT false) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT typed_column.type_sql || CASE WHEN is_array THEN '[] ' ELSE ' ' END || typed_column.declared_collation
$$;

-- The column's type with its fast_collation, for work tables.
CREATE FUNCTION format_work_type(typed_column source_column, is_array boolean DEFAULT false) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT typed_column.type_sql || CASE WHEN is_array THEN '[] ' ELSE ' ' END || typed_column.fast_collation
$$;

CREATE FUNCTION rename_column(typed_column source_column, name text) RETURNS source_column
LANGUAGE sql IMMUTABLE AS $$
    SELECT name, typed_column.type, typed_column.type_sql, typed_column.declared_collation, typed_column.fast_collation, false,
           typed_column.number_type
$$;

-- A result table starts with these source columns, so their names must differ from result_columns.
CREATE FUNCTION require_distinct_column_names(columns source_column[], option_name text, result_columns text[]) RETURNS void
LANGUAGE sql AS $$
    SELECT require_option(c.name <> ALL (result_columns), option_name, c.name,
                          'named differently from the result columns; rename it in a view')
    FROM unnest(columns) c
$$;
