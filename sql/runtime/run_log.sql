-- The run's row in sqlmine.runs. It commits with the results, so a failed run leaves none. A run never reads it.
-- It is accessed by its conflict key and its ctid, which take no predicate locks, so serializable runs do not conflict.
-- Without a run id, as in explain or while the log is suspended, these routines write nothing.

CREATE FUNCTION get_run_id() RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT get_setting('run_id')::bigint
$$;

-- Returns the previous id, with which to resume a suspended log.
CREATE FUNCTION set_run_id(run_id bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    c_previous_id constant bigint := get_run_id();
BEGIN
    PERFORM set_config('sqlmine.run_id', coalesce(run_id::text, ''), true);
    RETURN c_previous_id;
END $$;

-- Other sessions see application_name in pg_stat_activity at once. execute_run restores it.
CREATE FUNCTION show_progress(routine text, stage text) RETURNS void
LANGUAGE sql AS $$
    SELECT set_config('application_name', left(format('sqlmine %s: %s', routine, stage), 63), true)
$$;

-- Keeps an output's last 50 runs, the last run that wrote each of its tables, and the runs of version 0.1.0, whose tables have no
-- metadata of their own.
CREATE FUNCTION prune_run_log(output_name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH runs AS (SELECT id, tables FROM sqlmine.run_log WHERE owner = current_user AND output = output_name AND NOT is_current)
    DELETE FROM sqlmine.run_log
    WHERE id IN (SELECT id FROM (SELECT * FROM runs ORDER BY id DESC OFFSET 49) old_runs
                 WHERE tables @? '$.*.run'
                   AND id NOT IN (SELECT max(id) FROM runs, jsonb_object_keys(tables) kind GROUP BY kind));
END $$;

CREATE FUNCTION open_run_log(options options, output_name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_run_id bigint;
    v_ctid tid;
    v_is_new boolean := false;
    v_has_earlier_runs boolean := false;
BEGIN
    -- If the output has a current run, the first iteration ends it.
    WHILE NOT v_is_new LOOP
        INSERT INTO sqlmine.run_log (routine, source, output, options)
        VALUES (options.routine, options.source::text, output_name, serialize_options(options))
        ON CONFLICT (owner, output) WHERE is_current DO UPDATE SET is_current = false
        RETURNING id, ctid, is_current INTO v_run_id, v_ctid, v_is_new;
        v_has_earlier_runs := v_has_earlier_runs OR NOT v_is_new;
    END LOOP;
    PERFORM set_run_id(v_run_id), set_config('sqlmine.run_ctid', v_ctid::text, true), show_progress(options.routine, 'started');
    -- This scan takes predicate locks, so a serializable run rarely makes it.
    IF v_has_earlier_runs AND (current_setting('transaction_isolation') <> 'serializable' OR random() < 0.01) THEN
        PERFORM prune_run_log(output_name);
    END IF;
EXCEPTION WHEN unique_violation OR serialization_failure THEN
    RAISE serialization_failure USING
        MESSAGE = format('a concurrent run wrote output %s after this transaction began', output_name),
        HINT = 'Retry in a new transaction.';
END $$;

-- Overwrites the columns that "changes" names, except plan and tables, which it merges, and levels, stages and notices, to
-- which it appends.
CREATE FUNCTION update_run_log(changes jsonb) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = off SET enable_tidscan = on AS $$
DECLARE
    c_ctid constant tid := get_setting('run_ctid')::tid;
    v_ctid tid;
    v_routine text;
BEGIN
    IF get_run_id() IS NULL THEN
        RETURN;
    END IF;
    UPDATE sqlmine.run_log log
    SET (source, options, input, algorithm, reason, partitions, seconds)
            = (SELECT source, options, input, algorithm, reason, partitions, seconds FROM jsonb_populate_record(log.*, changes)),
        plan = jsonb_strip_nulls(plan || coalesce(changes -> 'plan', '{}')),
        tables = tables || coalesce(changes -> 'tables', '{}'),
        levels = CASE WHEN changes -> 'levels' = '[]' THEN '[]' ELSE levels || coalesce(changes -> 'levels', '[]') END,
        stages = CASE WHEN changes ? 'stage' THEN stages || jsonb_build_object(
            'stage', changes -> 'stage', 'seconds', round((changes -> 'seconds')::numeric - coalesce(seconds, 0)::numeric, 4))
            ELSE stages END,
        notices = notices || array_remove(ARRAY[changes ->> 'notice'], NULL)
    WHERE ctid = c_ctid RETURNING ctid, routine INTO STRICT v_ctid, v_routine;
    PERFORM set_config('sqlmine.run_ctid', v_ctid::text, true);
    PERFORM show_progress(v_routine, 'after ' || (changes ->> 'stage')) WHERE changes ? 'stage';
END $$;

-- For the driver: the last run of this transaction, as a row of sqlmine.runs. source_name replaces a temporary relation's name.
CREATE FUNCTION get_last_run(source_name text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = off SET enable_tidscan = on AS $$
DECLARE
    c_ctid constant tid := get_setting('run_ctid')::tid;
    v_run jsonb;
BEGIN
    UPDATE sqlmine.run_log log SET source = coalesce(source_name, source) WHERE ctid = c_ctid
    RETURNING to_jsonb(log.*) - 'owner' INTO STRICT v_run;
    RETURN v_run;
END $$;

-- For a run that chooses an option itself, or takes its options from an earlier run.
CREATE FUNCTION log_options(options options) RETURNS void
LANGUAGE sql AS $$
    SELECT update_run_log(jsonb_build_object('options', serialize_options(options), 'source', options.source::text))
$$;

-- Logs a stage, which began at the end of the previous one, and emits progress_message as a notice.
CREATE FUNCTION log_stage(stage text, progress_message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF stage = get_setting('pause_at_stage') THEN
        PERFORM pg_advisory_xact_lock(hashtextextended('sqlmine pause', 0));
    END IF;
    PERFORM update_run_log(jsonb_build_object('stage', stage, 'seconds', get_run_seconds()));
    RAISE NOTICE '%', progress_message;
END $$;

CREATE FUNCTION log_level(size integer, candidate_count bigint, frequent_count bigint, seconds numeric) RETURNS void
LANGUAGE sql AS $$
    SELECT update_run_log(jsonb_build_object('levels', jsonb_build_object(
        'size', size, 'candidates', candidate_count, 'survivors', frequent_count, 'seconds', seconds)))
$$;

-- A NULL value removes its key.
CREATE FUNCTION log_plan(properties jsonb) RETURNS void
LANGUAGE sql AS $$
    SELECT update_run_log(jsonb_build_object('plan', properties))
$$;

CREATE FUNCTION log_algorithm(algorithm text, reason text) RETURNS void
LANGUAGE sql AS $$
    SELECT update_run_log(jsonb_build_object('algorithm', algorithm, 'reason', reason))
$$;

-- Emits and logs a notice that needs the user's attention. SQLSTATE SM100 distinguishes it from a progress notice.
CREATE FUNCTION emit_warning(message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE USING MESSAGE = message, ERRCODE = 'SM100';
    PERFORM update_run_log(jsonb_build_object('notice', message));
END $$;

CREATE FUNCTION close_run_log() RETURNS void
LANGUAGE sql AS $$
    SELECT update_run_log(jsonb_build_object('seconds', get_run_seconds()));
    SELECT set_run_id(NULL);
$$;
