-- Runs first in the extension script, and rejects a database that has a plain install.
DO $$
BEGIN
    IF pg_catalog.to_regnamespace('sqlmine') IS NOT NULL THEN
        RAISE 'this database already has a schema named sqlmine'
        USING ERRCODE = 'SM007', HINT = 'Run `sqlmine uninstall` first. Result tables are preserved.';
    END IF;
END $$;
