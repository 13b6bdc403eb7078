-- A role that could choose a row's id could take the ids of other roles' next runs.
REVOKE INSERT ON sqlmine.run_log FROM PUBLIC;
GRANT INSERT (routine, source, output, options) ON sqlmine.run_log TO PUBLIC;
