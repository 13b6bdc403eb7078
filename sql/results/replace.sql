-- Replaces a table's rows and preserves the table and its dependent objects. It uses DELETE, never TRUNCATE,
-- so that every reader's snapshot contains either the old rows or the new.

CREATE FUNCTION has_same_columns(relation regclass, managed_columns text[], new_rows regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT ROW(name, type_sql)::text FROM list_columns(relation) WHERE name = ANY (managed_columns)
                 ORDER BY array_position(managed_columns, name))
           = ARRAY(SELECT ROW(name, type_sql)::text FROM list_columns(new_rows) ORDER BY column_number);
END $$;

-- Alters the managed columns to match those of new_rows. A column whose type changes loses its values.
CREATE FUNCTION alter_managed_columns(relation regclass, managed_columns text[], new_rows regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_actions text;
    v_dependent_objects text;
BEGIN
    SELECT string_agg(CASE WHEN new.name IS NULL THEN format('DROP %I', old.name)
                           WHEN old.name IS NULL THEN format('ADD %I %s', new.name, new.type_sql)
                           ELSE format('ALTER %I TYPE %s USING NULL', new.name, new.type_sql) END,
                      ', ' ORDER BY new.column_number),
           -- DROP COLUMN would silently drop the column's indexes and constraints.
           string_agg((SELECT string_agg(format('%s depends on column "%s"', pg_describe_object(classid, objid, 0), old.name),
                                         ', ')
                       FROM pg_depend
                       WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, relation, old.column_number)
                         AND new.name IS NULL), ', ')
    INTO v_actions, v_dependent_objects
    FROM list_columns(relation) old FULL JOIN list_columns(new_rows) new ON new.name = old.name
    WHERE new.type_sql IS DISTINCT FROM old.type_sql AND (new.name IS NOT NULL OR old.name = ANY (managed_columns));

    IF v_actions IS NOT NULL AND v_dependent_objects IS NULL THEN
        BEGIN
            PERFORM execute_ddl(format('ALTER TABLE %s %s', relation, v_actions));
        EXCEPTION WHEN feature_not_supported OR dependent_objects_still_exist OR datatype_mismatch OR not_null_violation THEN
            GET STACKED DIAGNOSTICS v_dependent_objects = PG_EXCEPTION_DETAIL;
            v_dependent_objects := coalesce(nullif(v_dependent_objects, ''), SQLERRM);
        END;
    END IF;
    IF v_dependent_objects IS NOT NULL THEN
        PERFORM raise_error('output conflict', format('the columns of %s must change, but %s', relation, v_dependent_objects),
                            'Drop the objects that depend on the column, or write to another table.');
    END IF;
END $$;

-- The columns that foreign keys reference.
CREATE FUNCTION get_referenced_columns(relation regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM list_columns(relation)
                 WHERE column_number IN (SELECT unnest(confkey) FROM pg_constraint WHERE confrelid = relation));
END $$;

-- Fails if a foreign key references a row of the table, aliased as "old", that satisfies condition.
CREATE FUNCTION require_unreferenced(relation regclass, condition text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_foreign_key record;
    v_is_referenced boolean;
BEGIN
    FOR v_foreign_key IN
        SELECT conname, conrelid::regclass AS referencing_table,
               can_read_relation(conrelid) AND NOT row_security_active(conrelid) AS is_visible,
               (SELECT string_agg(render_sql(
                           'old.{{referenced:identifier}} OPERATOR({{schema}}.{{operator}}) '
                           'referencing.{{referencing:identifier}}',
                           jsonb_build_object('referenced', referenced.name, 'schema', oprnamespace::regnamespace::text,
                                              'operator', oprname, 'referencing', referencing.name)), ' AND ')
                FROM unnest(confkey, conkey, conpfeqop) key_columns (referenced_number, referencing_number, operator_oid)
                JOIN list_columns(confrelid) referenced ON referenced.column_number = referenced_number
                JOIN list_columns(conrelid) referencing ON referencing.column_number = referencing_number
                JOIN pg_operator ON pg_operator.oid = operator_oid) AS join_condition
        FROM pg_constraint WHERE confrelid = relation AND conparentid = 0
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s old WHERE %s %s)', relation, condition,
                       CASE WHEN v_foreign_key.is_visible
                            THEN format('AND EXISTS (SELECT FROM %s referencing WHERE %s)',
                                        v_foreign_key.referencing_table, v_foreign_key.join_condition) END)
        INTO v_is_referenced;
        IF v_is_referenced THEN
            PERFORM raise_error('output conflict',
                                format('the foreign key %I of %s references rows of %s that would be deleted',
                                       v_foreign_key.conname, v_foreign_key.referencing_table, relation),
                                'Delete the referencing rows or drop the foreign key, or write to another table.');
        END IF;
    END LOOP;
END $$;

-- Updates the rows whose referenced key is also in new_rows, so that no ON DELETE action fires for them. Returns the row count.
CREATE FUNCTION merge_referenced_rows(relation regclass, managed_columns text[], new_rows regclass, caller_path text)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    c_key_columns constant text[] := get_referenced_columns(relation);
    c_columns constant text[] := get_column_names(new_rows);
    c_bindings constant jsonb := jsonb_build_object(
        'table', relation, 'new_rows', new_rows, 'columns', quote_identifiers(c_columns),
        'assignments', (SELECT string_agg(render_sql('{{name:identifier}} = new.{{name:identifier}}',
                                                     jsonb_build_object('name', name)), ', ')
                        FROM unnest(c_columns) name WHERE name <> ALL (c_key_columns)),
        'key_condition', (SELECT string_agg(CASE WHEN new.type_sql = old.type_sql
                                            THEN render_sql('ARRAY[old.{{name:identifier}}] = ARRAY[new.{{name:identifier}}] '
                                                            'AND old.{{name:identifier}} IS NOT NULL',
                                                            jsonb_build_object('name', name))
                                            ELSE 'false' END, ' AND ')
                     FROM list_columns(relation) old LEFT JOIN list_columns(new_rows) new USING (name)
                     WHERE name = ANY (c_key_columns)));
    c_obsolete_condition constant text :=
        render_sql('NOT EXISTS (SELECT FROM {{new_rows}} new WHERE {{key_condition}})', c_bindings);
    v_row_count bigint;
    v_new_row_count bigint;
BEGIN
    PERFORM require_unreferenced(relation, c_obsolete_condition);
    PERFORM execute_with_search_path(caller_path, format('DELETE FROM ONLY %s old WHERE %s', relation, c_obsolete_condition));
    PERFORM alter_managed_columns(relation, managed_columns, new_rows);
    PERFORM execute_with_search_path(caller_path, render_sql(
        'UPDATE ONLY {{table}} old SET {{assignments}} FROM {{new_rows}} new WHERE {{key_condition}}', c_bindings))
    WHERE c_bindings ->> 'assignments' IS NOT NULL;
    PERFORM execute_with_search_path(caller_path, render_sql(
        'INSERT INTO {{table}} ({{columns}}) SELECT * FROM {{new_rows}} new '
        'WHERE NOT EXISTS (SELECT FROM ONLY {{table}} old WHERE {{key_condition}})', c_bindings));

    EXECUTE render_sql('SELECT (SELECT count(*) FROM ONLY {{table}}), (SELECT count(*) FROM {{new_rows}})', c_bindings)
    INTO v_row_count, v_new_row_count;
    IF v_row_count <> v_new_row_count THEN
        PERFORM raise_error('output conflict',
                            format('the new rows of %s are not unique in (%s), which a foreign key references',
                                   relation, quote_identifiers(c_key_columns)),
                            'Drop the foreign key and its unique constraint, or write to another table.');
    END IF;
    RETURN v_row_count;
END $$;

-- new_rows defines the new columns. query returns the same rows faster, and is used if no user-defined trigger or rule runs.
-- Returns the row count.
CREATE FUNCTION replace_rows(
    relation regclass, managed_columns text[], new_rows regclass, caller_path text, query text DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    c_is_referenced constant boolean := get_referenced_columns(relation) <> '{}';
    v_table_flags record;
    v_row_count bigint;
BEGIN
    SELECT relforcerowsecurity AS forces_policies, relhastriggers OR relhasrules AS runs_user_code INTO v_table_flags
    FROM pg_class WHERE oid = relation;
    IF c_is_referenced OR NOT get_column_names(relation) <@ managed_columns THEN
        -- No other session may add user data between the check and the DELETE. Readers are not blocked.
        EXECUTE format('LOCK TABLE ONLY %s IN EXCLUSIVE MODE', relation);
    END IF;
    IF v_table_flags.forces_policies THEN
        -- A policy would hide some old rows from the DELETE.
        PERFORM execute_ddl(format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', relation));
    END IF;
    PERFORM require_no_user_data(relation, managed_columns), ensure_replica_identity(relation);

    IF v_table_flags.runs_user_code AND query IS NOT NULL THEN
        PERFORM create_temporary_table('new_rows', 'AS ' || query);
        new_rows := get_work_table('new_rows');
    END IF;
    IF c_is_referenced THEN
        v_row_count := merge_referenced_rows(relation, managed_columns, new_rows, caller_path);
    ELSE
        PERFORM execute_with_search_path(caller_path, format('DELETE FROM ONLY %s WHERE true', relation));
        PERFORM alter_managed_columns(relation, managed_columns, new_rows);
        IF v_table_flags.runs_user_code OR query IS NULL THEN
            query := format('TABLE %s', new_rows);
        ELSE
            caller_path := current_setting('search_path');
        END IF;
        v_row_count := execute_with_search_path(
            caller_path, format('INSERT INTO %s (%s) %s', relation, quote_identifiers(get_column_names(new_rows)), query));
    END IF;

    IF v_table_flags.forces_policies THEN
        PERFORM execute_ddl(format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', relation));
    END IF;
    RETURN v_row_count;
END $$;

-- The driver calls the next three routines when it loads a table.
CREATE FUNCTION can_replace_loaded_table(relation regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
    SELECT is_owned_by_caller(relation)
$$;

CREATE FUNCTION is_customized_loaded_table(relation regclass, ignore_distribution boolean) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
    SELECT is_customized_table(relation, get_result_columns(relation), ignore_distribution)
$$;

CREATE FUNCTION replace_loaded_rows(relation regclass, new_rows regclass, caller_path text DEFAULT current_setting('search_path'))
RETURNS bigint LANGUAGE sql SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
    SELECT replace_rows(relation, get_result_columns(relation), new_rows, caller_path)
$$;
