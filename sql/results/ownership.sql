-- Which tables a run may replace or drop.

-- The kind must match too, because shop_items may also be the table of itemize's output shop_items.
CREATE FUNCTION is_managed_table(relation regclass, kind text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind = 'r') THEN
        RETURN false;
    END IF;
    RETURN is_owned_by_caller(relation)
           AND coalesce(get_declared_kind(relation), get_logged_metadata(relation, NULL) ->> 'kind', '') = kind;
END $$;

CREATE FUNCTION require_managed_table(relation regclass, kind text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF is_managed_table(relation, kind) THEN
        RETURN;
    ELSIF get_declared_kind(relation) = kind THEN
        PERFORM raise_error('output conflict',
                            format('%s already exists, and is owned by the role %s', relation, relowner::regrole),
                            'Choose another output, or SET ROLE to the owner.')
        FROM pg_class WHERE oid = relation;
    END IF;
    PERFORM raise_error('output conflict', format('%s already exists, and sqlmine did not create it for this output', relation),
                        'Choose another output. sqlmine replaces only the tables that it created.');
END $$;

CREATE FUNCTION lock_output(output output_target) RETURNS void
LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtextextended('sqlmine output ' || get_result_table_name(output, ''), 0))
$$;

-- Locks the output's name until the transaction ends, and fails before any mining if its tables cannot be replaced.
CREATE FUNCTION lock_and_validate_output(options options, output output_target, kinds text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_table regclass;
    v_kind text;
BEGIN
    PERFORM require_option(octet_length(output.name || get_table_suffix(kind)) <= 63, 'output', options.output,
                           format('at most %s bytes long, to allow for the suffix _%s', 62 - length(kind), kind))
    FROM (SELECT kind FROM unnest(kinds) kind ORDER BY length(get_table_suffix(kind)) DESC LIMIT 1) longest_suffix;
    PERFORM lock_output(output);
    FOREACH v_kind IN ARRAY kinds LOOP
        v_table := find_relation(get_result_table_name(output, v_kind));
        CONTINUE WHEN v_table IS NULL;
        PERFORM require_managed_table(v_table, v_kind);
        IF v_table = ANY (options.source || options.join_with || options.other_source) THEN
            PERFORM raise_error('output conflict', format('%s is the source, and cannot also be a result table', v_table),
                                'Choose another output.');
        ELSIF NOT options.replace THEN
            PERFORM raise_error('output conflict', format('%s already exists', v_table),
                                concat('Pass replace => true (--replace) to overwrite it',
                                       CASE WHEN options.source IS NOT NULL AND kinds <> '{baskets}' AND kinds <> '{matches}'
                                            THEN ', or choose another output' END, '.'));
        END IF;
        PERFORM require_no_user_data(v_table, get_result_columns(v_table));
    END LOOP;
END $$;

-- The columns that sqlmine created. In a result table without metadata, they are identified by their names and comments.
CREATE FUNCTION get_managed_columns(relation regclass, kind text, new_columns text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF kind = ANY (list_state_kinds()) OR get_result_metadata(relation) ? 'columns' THEN
        RETURN get_result_columns(relation);
    END IF;
    RETURN ARRAY(
        SELECT table_column.name FROM list_columns(relation) table_column, col_description(relation, column_number) comment
        WHERE table_column.name = ANY (new_columns)
           OR comment ~ '^(The source''s column of this name|The labels of the column )'
           OR comment IS NOT NULL AND table_column.name IN (SELECT name FROM list_column_descriptions()));
END $$;

-- Fails if replacing the rows would lose a value in a column that sqlmine did not create.
CREATE FUNCTION require_no_user_data(relation regclass, managed_columns text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_column text;
    v_has_values boolean;
BEGIN
    FOR v_column IN SELECT name FROM list_columns(relation) WHERE name <> ALL (managed_columns) AND NOT is_generated LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE num_nonnulls(%I) > 0)', relation, v_column)
        INTO v_has_values;
        IF v_has_values THEN
            PERFORM raise_error(
                'output conflict',
                format('column "%s" of %s has values that sqlmine did not write, and replacing the rows would lose them',
                       v_column, relation),
                'Move those values to a separate table and drop the column, or write to another table.');
        END IF;
    END LOOP;
END $$;

-- Whether dropping a table and creating it again would change anything but its rows, its managed columns and its comments.
-- A subscriber would keep the rows of a dropped table. Citus marks a distributed table by an internal trigger.
CREATE FUNCTION is_customized_table(relation regclass, managed_columns text[], ignore_distribution boolean DEFAULT false)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT get_column_names(relation) <@ managed_columns OR is_published_table(relation)
        OR EXISTS (SELECT FROM pg_class
                   WHERE oid = relation
                     AND (num_nonnulls(relacl, reloptions) > 0 OR relrowsecurity OR relforcerowsecurity OR relispartition
                          OR reltablespace <> 0 OR relpersistence <> 'p' OR relreplident <> 'd'
                          OR relowner <> quote_ident(current_user)::regrole
                          OR EXISTS (SELECT FROM pg_default_acl WHERE defaclrole = relowner AND defaclobjtype = 'r'
                                                                  AND defaclnamespace IN (0, relnamespace))))
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND (attacl IS NOT NULL OR attnotnull))
        OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation)
        OR EXISTS (SELECT FROM pg_depend
                   WHERE (refclassid, refobjid) = ('pg_class'::regclass, relation) AND deptype <> 'i'
                     AND NOT (classid = 'pg_constraint'::regclass AND objid IN (
                         SELECT oid FROM pg_constraint WHERE conrelid = relation AND conname LIKE 'sqlmine\_result\_%'))
                     AND NOT (ignore_distribution AND classid = 'pg_trigger'::regclass AND objid IN (
                         SELECT oid FROM pg_trigger WHERE tgrelid = relation AND tgisinternal)));
END $$;
