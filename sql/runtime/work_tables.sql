-- Work tables exist only inside the run's transaction, and SQL names each as pg_temp.sqlmine_<name>.
-- Other processes cannot scan a temporary table, so a shared work table is an unlogged table in the output's schema,
-- accessed through a temporary view with the fixed name.
--
-- The registry maps each name to the OID of the relation that the run created. It is the only source for look-up and clean-up,
-- so a run never touches a relation that merely has a matching name. As a transaction-local setting, it rolls back with the DDL.
--
-- A scalar function that reads a work table must be PL/pgSQL: in an expression, a SQL function's plan would outlive the table.

CREATE FUNCTION get_work_registry() RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT coalesce(nullif(current_setting('sqlmine.work_registry', true), ''), '{}')::jsonb
$$;

CREATE FUNCTION register_work_relation(name text, relation regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('sqlmine.work_registry', (get_work_registry() || jsonb_build_object(name, relation::oid))::text, true);
END $$;

-- The qualified name of the underlying table, for statements that cannot use its view.
CREATE FUNCTION get_work_table(name text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN get_qualified_name((get_work_registry() ->> name)::oid);
END $$;

-- Compressing a partition takes more CPU time than mining it.
CREATE FUNCTION disable_compression(relation regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_actions text := (SELECT string_agg(format('ALTER %I SET STORAGE EXTERNAL', attname), ', ')
                       FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attstorage = 'x');
BEGIN
    IF v_actions IS NOT NULL THEN
        PERFORM execute_ddl(format('ALTER TABLE %s %s', relation, v_actions));
    END IF;
END $$;

-- A work table that only this process reads. "definition" is a parenthesized column list, or AS and a query.
CREATE FUNCTION create_temporary_table(name text, definition text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM drop_work_relations(name);
    PERFORM execute_ddl(format('CREATE TEMPORARY TABLE %I %s', 'sqlmine_' || name, definition));
    PERFORM register_work_relation(name, to_regclass('pg_temp.sqlmine_' || name));
END $$;

-- If not, as for a role that may only read, all tasks run in this process.
CREATE FUNCTION can_create_shared_tables() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT get_work_schema() <> ''
$$;

-- The random name prevents another role from failing the run by creating the table first.
CREATE FUNCTION create_shared_table(name text, columns text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_table constant text := format('%I.%I', get_work_schema(),
                                    format('sqlmine_%s_%s', uuid_hash_extended(gen_random_uuid(), 0) & 281474976710655, name));
BEGIN
    IF NOT can_create_shared_tables() THEN
        PERFORM create_temporary_table(name, format('(%s)', columns));
        RETURN;
    END IF;
    PERFORM drop_work_relations(name);
    PERFORM execute_ddl(format('CREATE UNLOGGED TABLE %s (%s)', c_table, columns));
    PERFORM register_work_relation(name, c_table::regclass), disable_compression(c_table::regclass),
            create_temporary_view('sqlmine_' || name, 'TABLE ' || c_table);
END $$;

CREATE FUNCTION create_work_view(name text, query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM drop_work_relations(name);
    PERFORM create_temporary_view('sqlmine_' || name, query);
    PERFORM register_work_relation(name, to_regclass('pg_temp.sqlmine_' || name));
END $$;

-- Ignores unregistered names. CASCADE drops only the run's views, because no other session sees these relations.
CREATE FUNCTION drop_work_relations(VARIADIC names text[]) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    c_registry constant jsonb := get_work_registry();
    v_statement text;
BEGIN
    IF NOT c_registry ?| names THEN
        RETURN;
    END IF;
    FOR v_statement IN
        SELECT format('DROP %s %s CASCADE', CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END,
                      string_agg(get_qualified_name(oid), ', '))
        FROM pg_class WHERE oid = ANY (ARRAY(SELECT (c_registry ->> name)::oid FROM unnest(names) name))
        GROUP BY relkind ORDER BY relkind DESC
    LOOP
        PERFORM execute_ddl(v_statement);
    END LOOP;
    PERFORM set_config('sqlmine.work_registry', (c_registry - names)::text, true);
END $$;

CREATE FUNCTION drop_workspace() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM drop_work_relations(VARIADIC ARRAY(SELECT jsonb_object_keys(get_work_registry())))
    WHERE get_setting('keep_work_tables') IS NULL;
END $$;

-- The driver calls this function and the next under the caller's search_path, so neither may depend on it.
CREATE FUNCTION create_temporary_view(name text, query text) RETURNS void
LANGUAGE plpgsql
-- Citus warns that it cannot copy a temporary view to the workers.
SET client_min_messages = error AS $$
BEGIN
    PERFORM sqlmine_internal.execute_ddl(pg_catalog.format('CREATE TEMPORARY VIEW %I AS %s', name, query));
END $$;

CREATE FUNCTION drop_temporary_view(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp SET client_min_messages = error AS $$
BEGIN
    -- Citus does not resolve the alias pg_temp here.
    IF pg_my_temp_schema() <> 0 THEN
        PERFORM execute_ddl(format('DROP VIEW IF EXISTS %s.%I', pg_my_temp_schema()::regnamespace, name));
    END IF;
END $$;
