CREATE TABLE sqlmine.run_log (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- A name, not an OID, so that it survives a dump and restore.
    owner name NOT NULL DEFAULT current_user,
    routine text NOT NULL,
    source text,
    output text NOT NULL,
    is_current boolean NOT NULL DEFAULT true,
    tables jsonb NOT NULL DEFAULT '{}',
    options jsonb NOT NULL,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    seconds double precision,
    input jsonb NOT NULL DEFAULT '{}',
    algorithm text,
    reason text,
    partitions integer,
    plan jsonb NOT NULL DEFAULT '{}',
    levels jsonb NOT NULL DEFAULT '[]',
    stages jsonb NOT NULL DEFAULT '[]',
    notices text[] NOT NULL DEFAULT '{}'
);

-- A run whose snapshot is older than another run's commit fails here, so their rows never mix.
CREATE UNIQUE INDEX one_current_run ON sqlmine.run_log (owner, output) WHERE is_current;

ALTER TABLE sqlmine.run_log ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_runs ON sqlmine.run_log USING (owner = current_user);
GRANT SELECT, INSERT, UPDATE, DELETE ON sqlmine.run_log TO PUBLIC;
GRANT SELECT ON SEQUENCE sqlmine.run_log_id_seq TO PUBLIC;

-- Installs replace views in place, so this grant covers them without undoing an administrator's REVOKE.
CREATE VIEW sqlmine.runs AS SELECT id FROM sqlmine.run_log WHERE false;
GRANT SELECT ON sqlmine.runs TO PUBLIC;
