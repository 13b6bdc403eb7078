-- A result table describes itself. It has a constraint named sqlmine_result_<kind>, whose comment is a JSON object:
--
--   version       1
--   run           the UUID of the run that wrote its rows
--   mining_run    the UUID of the run that read the source; tables with the same value are consistent with each other
--   routine, options, source_oid, number_type
--   withheld      the options that were set but contain items. Every role can read the catalog, so those are only logged.
--   columns       the columns that sqlmine created, in their documented order
--
-- A constraint follows its table through a rename and a dump, and leaves the table's comment to the user. It is NOT VALID, which
-- distinguishes it from the validated copy that LIKE .. INCLUDING ALL makes.

CREATE FUNCTION get_table_comment(kind text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'Made by sqlmine (' || kind || '), which may replace it.';

-- The result kind that a table's constraint or comment declares, regardless of owner. Version 0.1.0 wrote only the comment.
CREATE FUNCTION get_declared_kind(relation regclass) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN coalesce(
        (SELECT substring(conname FROM '^sqlmine_result_(\w+)$') FROM pg_constraint
         WHERE conrelid = relation AND conname LIKE 'sqlmine\_result\_%' AND NOT convalidated LIMIT 1),
        substring(obj_description(relation, 'pg_class') FROM '^Made by sqlmine \((\w+)\), which may replace it\.'));
END $$;

CREATE FUNCTION write_result_metadata(relation regclass, kind text, metadata jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_constraint constant text := 'sqlmine_result_' || kind;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = relation AND conname = c_constraint) THEN
        PERFORM execute_ddl(format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (true) NO INHERIT NOT VALID', relation, c_constraint));
    END IF;
    PERFORM execute_ddl(format('COMMENT ON CONSTRAINT %I ON %s IS %L', c_constraint, relation, metadata));
END $$;

-- All the metadata of a run's tables except their columns.
CREATE FUNCTION build_result_metadata(run run) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_item_options constant text[] :=
        '{must_contain, exclude, antecedent_in, consequent_in, antecedent, consequent, groups, pattern, cuts, group_values,
          starts_with, ends_with, steps, target_value}'::text[];
    c_options constant jsonb := serialize_options(run.options);
    -- Derived rules inherit the options of their itemsets, except any previous rule options.
    c_mining_options constant jsonb := coalesce((run.output).mining_metadata -> 'options', '{}')
        - '{min_confidence, min_lift, max_consequent, non_redundant, max_p_value, correction, top_k, across, target,
            across_level, rank_by}'::text[];
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'version', 1, 'run', (run.output).run_uuid, 'routine', (run.options).routine,
        'mining_run', CASE (run.options).routine WHEN 'derive_rules' THEN (run.output).mining_metadata ->> 'mining_run'
                                                 ELSE (run.output).run_uuid::text END,
        'options', (c_mining_options
                    || CASE (run.options).routine WHEN 'derive_rules' THEN c_options - 'taxonomy' ELSE c_options END)
                   - c_item_options - '{output, replace}'::text[],
        'withheld', ARRAY(SELECT name FROM unnest(c_item_options) name WHERE c_options ? name),
        'source_oid', coalesce((run.output).mining_metadata -> 'source_oid', to_jsonb((run.options).source::oid)),
        'number_type', ((run.source).item).number_type) || coalesce((run.output).extra_metadata, '{}'));
END $$;

-- The only look-up of the run that created a table. NULL if that run is unknown, as for a copy.
CREATE FUNCTION get_result_metadata(relation regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c_kind constant text := get_declared_kind(relation);
    c_metadata constant text := (SELECT description FROM pg_constraint
                                 JOIN pg_description ON (objoid, classoid) = (pg_constraint.oid, 'pg_constraint'::regclass)
                                 WHERE conrelid = relation AND conname = ('sqlmine_result_' || c_kind)::name);
BEGIN
    IF c_metadata ^@ '{' THEN
        RETURN c_metadata::jsonb || jsonb_build_object('kind', c_kind);
    END IF;
    RETURN get_logged_metadata(relation, c_kind);
END $$;

-- For a table of version 0.1.0, or one restored without comments: the same metadata, from the caller's log rows.
-- A restore changes every OID, so a marked table matches by name if the logged OID no longer exists.
CREATE FUNCTION get_logged_metadata(relation regclass, marked_kind text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object('kind', entry.key, 'routine', log.routine,
                                  'options', coalesce(mining_log.options, '{}') || log.options,
                                  'run', 'log ' || log.id, 'mining_run', 'log ' || coalesce(mining_log.id, log.id))
        FROM sqlmine.run_log log
        CROSS JOIN jsonb_each(log.tables) entry
        CROSS JOIN LATERAL (SELECT (entry.value ->> 'oid')::oid = relation, entry.value ->> 'name' = relation::text)
            AS comparison (is_same_oid, is_same_name)
        LEFT JOIN LATERAL (SELECT id, options FROM sqlmine.run_log
                           WHERE log.routine = 'derive_rules' AND (owner, output) = (log.owner, log.output) AND id < log.id
                             AND tables ? 'itemsets' ORDER BY id DESC LIMIT 1) mining_log ON true
        WHERE log.owner = current_user
          AND (is_same_oid AND (is_same_name OR entry.key = marked_kind)
               OR is_same_name AND entry.key = marked_kind AND get_qualified_name((entry.value ->> 'oid')::oid) IS NULL)
        ORDER BY is_same_oid DESC, log.id DESC LIMIT 1);
END $$;

-- The options of the run that created a table, with its relations as OIDs; a relation that no longer exists is omitted.
-- Withheld options come from the caller's log, if it has the run. "withheld" lists those that are still missing.
CREATE FUNCTION get_result_options(relation regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_metadata constant jsonb := get_result_metadata(relation);
    c_source constant oid := find_relation(c_metadata #>> '{options, source}');
    v_options jsonb := c_metadata -> 'options';
BEGIN
    IF c_metadata -> 'withheld' <> '[]' THEN
        v_options := coalesce((SELECT options FROM sqlmine.run_log
                               WHERE owner = current_user AND tables -> (c_metadata ->> 'kind') -> 'run' = c_metadata -> 'run'),
                              jsonb_build_object('withheld', c_metadata -> 'withheld')) || v_options;
    END IF;
    RETURN jsonb_strip_nulls(v_options || jsonb_build_object(
        -- Another session's temporary table may have had the same name.
        'source', (SELECT oid FROM pg_class
                   WHERE oid = c_source AND (relpersistence <> 't' OR oid = coalesce((c_metadata ->> 'source_oid')::oid, oid))),
        'taxonomy', find_relation(v_options ->> 'taxonomy')::oid,
        'label_source', find_relation(v_options ->> 'label_source')::oid,
        'label', CASE WHEN NOT v_options ? 'label_source' OR find_relation(v_options ->> 'label_source') IS NOT NULL
                      THEN v_options -> 'label' END,
        'taxonomy_name', v_options ->> 'taxonomy'));
END $$;

-- A result's columns in their documented order, which a table that was altered in place may not have physically.
CREATE FUNCTION get_result_columns(relation regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_columns constant jsonb := get_result_metadata(relation) -> 'columns';
BEGIN
    RETURN CASE WHEN c_columns IS NULL THEN get_column_names(relation)
                ELSE ARRAY(SELECT jsonb_array_elements_text(c_columns)) END;
END $$;

-- The table of another kind from the same mining run and owner, such as shop_items for shop_rules, if the caller can read it.
CREATE FUNCTION find_sibling_table(relation regclass, kind text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_metadata constant jsonb := get_result_metadata(relation);
    c_relation_kind constant text := coalesce(c_metadata ->> 'kind', get_declared_kind(relation));
    v_candidate regclass;
BEGIN
    FOR v_candidate IN
        SELECT candidate.oid
        FROM pg_class result_table,
        LATERAL (SELECT conrelid FROM pg_constraint
                 WHERE conname = ('sqlmine_result_' || kind)::name
                   AND strpos(obj_description(oid, 'pg_constraint'), c_metadata ->> 'mining_run') > 0
                 UNION
                 SELECT oid FROM pg_class
                 WHERE relnamespace = result_table.relnamespace
                   AND relname = (regexp_replace(result_table.relname, get_table_suffix(c_relation_kind) || '$', '')
                                  || get_table_suffix(kind))::name
                ) candidates (table_oid)
        JOIN pg_class candidate ON candidate.oid = table_oid
        WHERE result_table.oid = relation AND candidate.relowner = result_table.relowner
        ORDER BY candidate.relnamespace <> result_table.relnamespace, candidate.oid
    LOOP
        CONTINUE WHEN NOT can_read_relation(v_candidate);
        IF coalesce(get_result_metadata(v_candidate) ->> 'kind', get_declared_kind(v_candidate)) = kind
           AND get_result_metadata(v_candidate) ->> 'mining_run' IS NOT DISTINCT FROM c_metadata ->> 'mining_run' THEN
            RETURN v_candidate;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
