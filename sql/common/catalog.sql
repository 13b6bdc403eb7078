-- Catalog lookups. Unlike to_regclass, none raises an error for a schema on which the caller lacks USAGE.

CREATE FUNCTION get_qualified_name(relation regclass) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = relation
$$;

-- name is an optionally schema-qualified identifier, quoted as in SQL.
CREATE FUNCTION find_relation(name text) RETURNS regclass
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    c_identifiers constant text[] := parse_ident(name);
BEGIN
    IF cardinality(c_identifiers) = 1 THEN
        RETURN to_regclass(name);
    END IF;
    RETURN (SELECT oid FROM pg_class
            WHERE relname = c_identifiers[2]::name AND octet_length(c_identifiers[2]) <= 63
              AND relnamespace = to_regnamespace(quote_ident(c_identifiers[1])));
END $$;

CREATE FUNCTION can_read_relation(relation regclass) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT') FROM pg_class WHERE oid = relation
$$;

-- A superuser has the privileges of every role, but must not run another role's triggers, so explicit membership is required.
CREATE FUNCTION is_owned_by_caller(relation regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_caller constant oid := quote_ident(current_user)::regrole;
    c_owner constant oid := (SELECT relowner FROM pg_class WHERE oid = relation);
BEGIN
    IF c_owner = c_caller THEN
        RETURN true;
    END IF;
    RETURN pg_has_role(c_owner, 'USAGE') AND c_owner IN (
        WITH RECURSIVE memberships (role_id) AS (
            SELECT c_caller UNION SELECT roleid FROM pg_auth_members JOIN memberships ON member = role_id)
        TABLE memberships);
END $$;

CREATE FUNCTION list_columns(relation regclass)
RETURNS TABLE (name text, column_number smallint, type_sql text, is_generated boolean)
LANGUAGE sql STABLE AS $$
    SELECT attname::text COLLATE "default", attnum,
           concat(format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, 0)::regcollation), attgenerated <> ''
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum
$$;

CREATE FUNCTION get_column_names(relation regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM list_columns(relation) ORDER BY column_number);
END $$;

CREATE FUNCTION quote_identifiers(names text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg(quote_ident(name), ', ') FROM unnest(names) name
$$;
