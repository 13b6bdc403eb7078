-- Runs last in the install transaction: drops the stale public routines and the install-time procedures.

-- A procedure that gains a parameter is a new object, so it receives the privileges of the stale one.
DO $$
DECLARE
    v_statement text;
BEGIN
    FOR v_statement IN
        SELECT format(template, new.oid::regprocedure, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM pg_proc stale
        JOIN pg_proc new ON (new.pronamespace, new.proname) = (stale.pronamespace, stale.proname) AND new.oid <> stale.oid,
        LATERAL (VALUES (1, 'REVOKE ALL ON ROUTINE %s FROM %s', coalesce(new.proacl, acldefault('f', new.proowner))),
                        (2, 'GRANT EXECUTE ON ROUTINE %s TO %s %s', stale.proacl)) steps (step_number, template, acl),
        aclexplode(acl) WITH ORDINALITY
        WHERE stale.pronamespace = 'sqlmine'::regnamespace AND obj_description(stale.oid, 'pg_proc') = 'stale'
          AND stale.proacl IS NOT NULL
        ORDER BY step_number, ordinality
    LOOP
        EXECUTE v_statement;
    END LOOP;
END $$;

-- A view that calls a stale function is defined again after that function is renamed, which binds it to the new signature.
DO $$
DECLARE
    v_routine regprocedure;
    v_view record;
    v_dependent_objects text;
BEGIN
    FOR v_routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'sqlmine'::regnamespace AND obj_description(oid, 'pg_proc') = 'stale'
    LOOP
        FOR v_view IN
            WITH views AS MATERIALIZED (
                SELECT c.oid::regclass AS name, pg_get_viewdef(c.oid) AS query, array_to_string(c.reloptions, ', ') AS options
                FROM pg_class c
                WHERE relkind = 'v' AND pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE')
                  AND c.oid IN (SELECT ev_class FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid
                                WHERE (classid, refclassid, refobjid) = ('pg_rewrite'::regclass, 'pg_proc'::regclass, v_routine)))
            SELECT unnest(array_agg(name)) AS name, unnest(array_agg(query)) AS query, unnest(array_agg(options)) AS options
            FROM views
        LOOP
            IF v_routine::text NOT LIKE 'sqlmine.stale(%' THEN
                EXECUTE format('ALTER ROUTINE %s RENAME TO stale', v_routine);
            END IF;
            EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', v_view.name, 'WITH (' || v_view.options || ')', v_view.query);
        END LOOP;
        BEGIN
            EXECUTE format('DROP ROUTINE %s', v_routine);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            SELECT string_agg(DISTINCT coalesce(ev_class::regclass::text, pg_describe_object(classid, objid, 0)), ', ')
            INTO v_dependent_objects
            FROM pg_depend LEFT JOIN pg_rewrite ON (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
            WHERE (refclassid, refobjid) = ('pg_proc'::regclass, v_routine);
            RAISE 'the upgrade changes a function that % calls, and cannot define that again', v_dependent_objects
            USING ERRCODE = 'SM007', HINT = 'Nothing was changed. Install as a member of the role that owns the view, '
                                            'or drop the object, upgrade, and create it again.';
        END;
    END LOOP;
END $$;

-- A subscriber would stop at the first row of a new run log, so under a publication that log is unlogged, and not replicated.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_publication WHERE puballtables) AND pg_relation_size('sqlmine.run_log') = 0 THEN
        ALTER TABLE sqlmine.run_log SET UNLOGGED;
    END IF;
END $$;

DROP PROCEDURE comment_on_routine, create_public_routine, create_public_procedure;
-- Some databases revoke the default EXECUTE privilege from PUBLIC. Every routine runs with its caller's privileges.
DO $$
BEGIN
    IF NOT has_function_privilege('public', 'sqlmine_internal.has_pgvector()', 'EXECUTE') THEN
        GRANT EXECUTE ON ALL ROUTINES IN SCHEMA sqlmine_internal TO PUBLIC;
    END IF;
END $$;
