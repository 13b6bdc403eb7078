-- Logical replication. A subscriber stops at the first row of a table or a column that it lacks, so a run does not commit one.

CREATE FUNCTION is_published_table(relation regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (TABLE pg_publication) THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                   JOIN pg_publication_tables ON (schemaname, tablename) = (nspname, relname) WHERE pg_class.oid = relation);
END $$;

-- PostgreSQL rejects DELETE and UPDATE on a published table that has no replica identity.
CREATE FUNCTION ensure_replica_identity(relation regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF is_published_table(relation) AND pg_get_replica_identity_index(relation) IS NULL THEN
        PERFORM execute_ddl(format('ALTER TABLE %s REPLICA IDENTITY FULL', relation))
        FROM pg_class WHERE oid = relation AND relreplident <> 'f';
    END IF;
END $$;

-- A slot does not record its publications, so any subscription's slot counts.
CREATE FUNCTION has_unready_subscribers() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (TABLE pg_publication) OR get_setting('subscribers_ready')::boolean THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_replication_slots WHERE plugin = 'pgoutput' AND database = current_database());
END $$;

-- Records the DDL that subscribers need before relation receives the rows of new_rows. For a new table, both are the same.
CREATE FUNCTION record_subscriber_ddl(relation regclass, new_rows regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF has_unready_subscribers() AND is_published_table(relation) THEN
        PERFORM set_config('sqlmine.subscriber_ddl', concat_ws(E'\n', get_setting('subscriber_ddl'), format(
            'CREATE TABLE %s (%s);', get_qualified_name(relation),
            string_agg(format('%I %s', name, type_sql), ', ' ORDER BY column_number))), true)
        FROM list_columns(new_rows)
        HAVING relation = new_rows OR bool_or((name, type_sql) NOT IN (SELECT name, type_sql FROM list_columns(relation)));
    END IF;
END $$;

CREATE FUNCTION require_ready_subscribers(ddl text DEFAULT get_setting('subscriber_ddl')) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_error(
        'output conflict', 'a subscriber that lacks the new tables or columns would stop, so nothing was written',
        format(E'Create these tables on each subscriber, or add their missing columns:\n%s\nThen run again after SET '
               'sqlmine.subscribers_ready = on (in a shell, with PGOPTIONS="-c sqlmine.subscribers_ready=on"), and refresh each '
               'subscription. Or write to a schema that is not published.', ddl))
    WHERE ddl IS NOT NULL
$$;

-- The driver calls this function before it copies rows into new_rows, which is relation itself or its staging table.
CREATE FUNCTION require_replicable_load(relation regclass, new_rows regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
    SELECT record_subscriber_ddl(relation, new_rows);
    SELECT require_ready_subscribers();
$$;
