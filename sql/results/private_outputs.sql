-- The Python driver gives each run without an output a private one, named sqlmine_tmp_<backend pid>_<epoch>_<random>.
-- Behind a connection pooler the backend does not identify the client, so the pid is 0 and the output expires after a day.

-- Drops the caller's private outputs that are released, expired, or whose backend has ended. It skips a table that is in use.
CREATE FUNCTION drop_private_outputs(released_outputs text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp SET client_min_messages = error AS $$
DECLARE
    v_table regclass;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    FOR v_table IN
        SELECT oid FROM pg_class, regexp_match(relname, '^sqlmine_tmp_(\d{1,10})_(\d{10})_[0-9a-f]{8}') name_fields
        WHERE relname LIKE 'sqlmine\_tmp\_%' AND relkind = 'r' AND relowner = quote_ident(current_user)::regrole
          AND CASE WHEN relname ^@ ANY (released_outputs) THEN true
                   WHEN name_fields[1] = '0' THEN to_timestamp(name_fields[2]::bigint) < now() - interval '1 day'
                   ELSE name_fields[1]::bigint NOT IN (SELECT pid FROM pg_stat_activity) END
          AND get_declared_kind(oid) IS NOT NULL
    LOOP
        BEGIN
            PERFORM execute_ddl(render_sql('LOCK TABLE {{table}} NOWAIT; DROP TABLE {{table}}',
                                           jsonb_build_object('table', v_table::text)));
        -- A table that another session has just dropped prints as its OID, which is a syntax error.
        EXCEPTION WHEN lock_not_available OR dependent_objects_still_exist OR object_in_use OR undefined_table OR syntax_error
                       OR insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
END $$;
