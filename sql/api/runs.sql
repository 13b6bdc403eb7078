-- The public view of the run log.
CREATE OR REPLACE VIEW sqlmine.runs WITH (security_invoker) AS
SELECT id, routine, source, output, is_current, started_at, seconds, options, input,
       algorithm, reason, partitions, plan, levels, stages, tables, notices
FROM sqlmine.run_log
WHERE owner = current_user;

COMMENT ON VIEW sqlmine.runs IS 'The current role''s runs: their options, input, algorithm, levels, times and tables.';
COMMENT ON COLUMN sqlmine.runs.id IS 'Increases with each run.';
COMMENT ON COLUMN sqlmine.runs.routine IS 'The procedure that was called.';
COMMENT ON COLUMN sqlmine.runs.source IS 'The table, file or query that was read.';
COMMENT ON COLUMN sqlmine.runs.output IS 'The prefix of the result tables'' names.';
COMMENT ON COLUMN sqlmine.runs.is_current IS 'Whether it is the last run with this output.';
COMMENT ON COLUMN sqlmine.runs.started_at IS 'The start time.';
COMMENT ON COLUMN sqlmine.runs.seconds IS 'The duration in seconds.';
COMMENT ON COLUMN sqlmine.runs.options IS 'The options, with their defaults.';
COMMENT ON COLUMN sqlmine.runs.input IS 'Statistics of the input that was read or skipped.';
COMMENT ON COLUMN sqlmine.runs.algorithm IS 'The algorithm that ran.';
COMMENT ON COLUMN sqlmine.runs.reason IS 'Why that algorithm was chosen.';
COMMENT ON COLUMN sqlmine.runs.partitions IS 'The number of input partitions.';
COMMENT ON COLUMN sqlmine.runs.plan IS 'The threshold as a count, the task count (lanes), and other execution details.';
COMMENT ON COLUMN sqlmine.runs.levels IS
    'For each size: candidates, survivors (frequent) and seconds, if the algorithm has levels.';
COMMENT ON COLUMN sqlmine.runs.stages IS 'The duration of each stage in seconds.';
COMMENT ON COLUMN sqlmine.runs.tables IS 'The tables that the run wrote, and their row counts.';
COMMENT ON COLUMN sqlmine.runs.notices IS 'The warnings that the run emitted.';
