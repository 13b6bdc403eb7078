-- Rejects a plain install or uninstall if sqlmine is an extension, or is owned by another role.
DO $$
DECLARE
    v_owner regrole := (SELECT nspowner FROM pg_catalog.pg_namespace WHERE nspname = 'sqlmine_internal');
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'sqlmine') THEN
        RAISE 'sqlmine is an extension in this database'
        USING ERRCODE = 'SM007', HINT = 'To upgrade, run `sqlmine extension` and ALTER EXTENSION sqlmine UPDATE. '
                                        'To remove it, run DROP EXTENSION sqlmine. Result tables are preserved.';
    ELSIF NOT pg_catalog.pg_has_role(v_owner, 'USAGE') THEN
        RAISE 'sqlmine was installed by the role %', v_owner
        USING ERRCODE = 'SM007', HINT = 'Connect as that role to upgrade or remove it. Every role can use the installed version.';
    END IF;
END $$;
