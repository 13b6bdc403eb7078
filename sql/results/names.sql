-- Resolves the output option to a schema and to result table names.

CREATE FUNCTION get_table_suffix(kind text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE kind WHEN 'itemized' THEN '' ELSE '_' || kind END;

CREATE FUNCTION get_result_table_name(output output_target, kind text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('%I.%I', output.schema_name, output.name || get_table_suffix(kind))
$$;

CREATE FUNCTION find_writable_schema(schema_names text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT nspname FROM pg_namespace
    WHERE nspname = ANY (schema_names) AND nspname !~ '^(pg_|sqlmine$|sqlmine_internal$)' AND has_schema_privilege(oid, 'CREATE')
    ORDER BY array_position(schema_names, nspname::text) LIMIT 1
$$;

CREATE FUNCTION resolve_output(name text, caller_schemas text[]) RETURNS output_target
LANGUAGE plpgsql AS $$
DECLARE
    c_output_name constant text := coalesce(name, 'unused');
    v_identifiers text[];
    v_output output_target;
BEGIN
    BEGIN
        v_identifiers := parse_ident(c_output_name);
    EXCEPTION WHEN invalid_parameter_value THEN
        v_identifiers := '{}';
    END;
    PERFORM require_option(cardinality(v_identifiers) IN (1, 2), 'output', c_output_name,
                           'a name as written in SQL, such as shop, sales.shop or "My Shop" with its double quotes');
    v_output.name := v_identifiers[cardinality(v_identifiers)];
    -- For a role named sqlmine, "$user" puts the schema sqlmine first in the search_path.
    v_output.schema_name := coalesce(v_identifiers[cardinality(v_identifiers) - 1], (array_remove(caller_schemas, 'sqlmine'))[1]);
    PERFORM require_option(v_output.schema_name NOT LIKE 'pg\_%' AND v_output.schema_name NOT IN ('sqlmine', 'sqlmine_internal'),
                           'output', format('in the schema %s', v_output.schema_name), 'in a user schema, such as sales.shop');
    IF name IS NULL THEN
        -- A routine without an output only needs a schema for shared work tables, and can do without.
        v_output.schema_name := find_writable_schema(caller_schemas);
    ELSIF find_writable_schema(ARRAY[v_output.schema_name]) IS NULL THEN
        PERFORM raise_error(
            'output conflict',
            format('%I cannot create tables in %s', current_user,
                   coalesce('the schema ' || quote_ident(v_output.schema_name), 'any schema of the search_path')),
            'Specify an existing schema on which you have the CREATE privilege, as in output => ''sales.shop''.');
    END IF;
    v_output.caller_schemas := caller_schemas;
    RETURN v_output;
END $$;

CREATE FUNCTION list_state_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY['refresh', 'periods', 'partitions', 'border'];

-- Whether the output is that of a driver's run with no output, or of evaluate's own split.
CREATE FUNCTION is_private_output(output output_target) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (output).name ~ '^sqlmine_(tmp|holdout)_';
