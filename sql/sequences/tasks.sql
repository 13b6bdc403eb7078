-- Runs the sequence kernel on the work units in time slices, and expands its rows into patterns.

-- The kernel's rows for one time slice. resume_tries maps work unit ids to tries; if it is set, other work units are skipped.
-- candidate_tries, if set, maps group ids to the tries that replace the search.
CREATE FUNCTION search_work_units(run run, work_units_sql text, merged_partition_count integer, max_pattern_count bigint,
                                  candidate_tries jsonb, resume_tries jsonb, timeout_seconds numeric)
RETURNS SETOF pattern_row LANGUAGE plpgsql AS $$
DECLARE
    c_slice_count constant integer := count_slices(run.plan, merged_partition_count);
    c_columns constant text := (SELECT string_agg(name || ' ' || type_sql, ', ') FROM list_columns('pattern_row'));
BEGIN
    RETURN QUERY EXECUTE format('SELECT * FROM run_query($1) AS pattern_rows (%s)', c_columns)
    USING build_task_query(run.plan, render_sql($q$
        WITH groups AS MATERIALIZED (
            SELECT group_id, min_count, basket_count AS sequence_count, ancestor_pairs, {{first_item_ids}} AS first_item_ids
            FROM pg_temp.sqlmine_groups)
        SELECT work_unit_id / {{slice_count}}, pattern, count, local_threshold::integer - 1, representative, descendant_count,
               status, (details).occurrence_count, (details).followed_count, (details).ticks
        FROM (SELECT *, sqlmine_internal.compute_local_threshold(min_count, basket_count, sequence_count) AS local_threshold,
                     {{candidate_tries:literal}}::jsonb -> group_id::text AS candidate_trie,
                     ROW({{kernel_slice_count}}, work_unit_id % {{kernel_slice_count}},
                         {{resume_tries:literal}}::jsonb -> work_unit_id::text, NULL,
                         clock_timestamp() + {{timeout_seconds:literal}}::interval)::sqlmine_internal.search_task AS search_task
              FROM ({{work_units}}) work_units JOIN groups ON group_id = work_unit_id / {{group_stride}}) search_tasks,
             LATERAL sqlmine_internal.search_sequences(
                 events,
                 ROW({{kernel_min_count}}, {{max_size:literal}}, {{max_pattern_count}}, first_item_ids, 'all',
                     ancestor_pairs)::sqlmine_internal.search_parameters,
                 {{constraints:literal}}, search_task, candidate_trie)
        WHERE {{condition}}$q$,
        jsonb_build_object(
            'slice_count', c_slice_count,
            'group_stride', c_slice_count * merged_partition_count,
            'first_item_ids', CASE WHEN coalesce((run.options).ends_with, (run.options).starts_with) IS NULL
                                   THEN 'NULL::integer[]' ELSE 'prefix_item_ids' END,
            -- A resume trie already selects the work unit's patterns, so the kernel must not slice them again.
            'kernel_slice_count', CASE WHEN resume_tries IS NULL THEN c_slice_count ELSE 1 END,
            'resume_tries', resume_tries::text,
            'timeout_seconds', timeout_seconds,
            'work_units', work_units_sql,
            'kernel_min_count', CASE WHEN candidate_tries IS NULL THEN 'local_threshold' ELSE '1' END,
            'max_size', CASE WHEN candidate_tries IS NULL THEN (run.options).max_size END,
            'max_pattern_count', max_pattern_count,
            'constraints', (run.source).constraints::text,
            'candidate_tries', candidate_tries::text,
            'condition', CASE WHEN resume_tries IS NOT NULL THEN '(search_task).resume_trie IS NOT NULL'
                              WHEN candidate_tries IS NOT NULL THEN 'candidate_trie IS NOT NULL' ELSE 'true' END)),
        c_columns);
END $$;

-- Writes the kernel's rows to pg_temp.sqlmine_pattern_rows. Returns NULL, or if a merged partition exceeds max_pattern_count,
-- the length of its longest pattern.
CREATE FUNCTION search_merged_partitions(run run, work_units_sql text, merged_partition_count integer, max_pattern_count bigint)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    c_slice_count constant integer := count_slices(run.plan, merged_partition_count);
    -- The probe runs before this time slice. Building 1e9 bits takes about as long as a time slice, so then the probe runs first.
    c_probe_time_slice constant integer := (SELECT CASE WHEN max(item_count) * (run.plan).row_count > 1e9 THEN 1 ELSE 2 END
                                            FROM pg_temp.sqlmine_groups);
    v_time_slice integer := 1;
    v_resume_tries jsonb;
    v_pattern_count numeric := 0;
    v_max_length integer;
BEGIN
    PERFORM create_temporary_table('pattern_rows', '(LIKE pattern_row)');
    LOOP
        v_max_length := CASE v_time_slice WHEN c_probe_time_slice
            THEN probe_longest_sequences(run, work_units_sql, merged_partition_count, max_pattern_count) END;
        EXIT WHEN v_max_length IS NOT NULL;
        INSERT INTO pg_temp.sqlmine_pattern_rows
        SELECT * FROM search_work_units(
            run, work_units_sql, merged_partition_count, max_pattern_count, NULL, v_resume_tries,
            choose_time_slice_seconds(compute_remaining_capacity_ratio(v_pattern_count, max_pattern_count)));
        SELECT sum(coalesce(descendant_count, 1)), max(cardinality(pattern)) INTO v_pattern_count, v_max_length
        FROM pg_temp.sqlmine_pattern_rows GROUP BY merged_partition_id % merged_partition_count ORDER BY 1 DESC LIMIT 1;
        EXIT WHEN v_pattern_count > max_pattern_count;
        v_resume_tries := reassign_pending_patterns(c_slice_count);
        IF v_resume_tries IS NULL THEN
            RETURN NULL;
        END IF;
        RAISE NOTICE 'found % patterns so far', format_count(v_pattern_count);
        v_time_slice := v_time_slice + 1;
    END LOOP;
    RETURN v_max_length;
END $$;

-- Most overflows come from the longest sequences, and a pattern that meets min_count in that subset is frequent overall.
-- Searches the subset with a short timeout, and discards the rows. The return value is that of search_merged_partitions.
CREATE FUNCTION probe_longest_sequences(run run, work_units_sql text, merged_partition_count integer, max_pattern_count bigint)
RETURNS integer LANGUAGE sql AS $$
    SELECT max(cardinality(pattern))
    FROM search_work_units(
        run,
        format('SELECT work_unit_id, basket_count, sqlmine_internal.select_longest_sequences(events) AS events '
               'FROM (%s) work_units', work_units_sql),
        merged_partition_count, max_pattern_count, candidate_tries => NULL, resume_tries => NULL, timeout_seconds => 0.7)
    GROUP BY merged_partition_id HAVING sum(coalesce(descendant_count, 1)) > max_pattern_count
$$;

-- Pass 2: replaces the rows of pg_temp.sqlmine_pattern_rows with each merged partition's counts for candidate_tries.
CREATE FUNCTION count_candidate_patterns(run run, work_units_sql text, merged_partition_count integer, candidate_tries jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('pattern_rows', '(LIKE pattern_row)');
    INSERT INTO pg_temp.sqlmine_pattern_rows
    SELECT * FROM search_work_units(run, work_units_sql, merged_partition_count, 2000000000,
                                    candidate_tries, resume_tries => NULL, timeout_seconds => NULL);
END $$;

-- Assigns each merged partition's pending patterns to its work units round-robin, so that no task is idle. Returns a map from
-- work unit id to resume trie, or NULL if no pattern is pending.
CREATE FUNCTION reassign_pending_patterns(slice_count integer) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    v_resume_tries jsonb;
BEGIN
    WITH pending AS (
        DELETE FROM pg_temp.sqlmine_pattern_rows WHERE status = 'pending' RETURNING merged_partition_id, pattern
    )
    SELECT jsonb_object_agg(work_unit_id, resume_trie) INTO v_resume_tries
    FROM (SELECT work_unit_id, build_candidate_trie(array_agg(pattern::text)) AS resume_trie
          FROM (SELECT merged_partition_id * slice_count
                           + row_number() OVER (ORDER BY merged_partition_id, pattern) % slice_count AS work_unit_id,
                       pattern
                FROM pending) assigned
          GROUP BY work_unit_id) tries;
    RETURN v_resume_tries;
END $$;

-- Each merged partition's patterns, including the descendants of equivalent patterns, which the kernel only counts.
CREATE FUNCTION list_local_patterns(merged_partition_count integer)
RETURNS TABLE (group_id integer, pattern integer[], count integer, max_uncounted_support integer)
LANGUAGE plpgsql STABLE SET enable_nestloop = off SET enable_mergejoin = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH RECURSIVE equivalent_patterns AS (
        SELECT * FROM pg_temp.sqlmine_pattern_rows WHERE status = 'equivalent'
    ), children AS (
        SELECT merged_partition_id, trim_array(pattern, 1) AS parent_pattern, pattern[cardinality(pattern) :] AS extension,
               counted.count, coalesce(equivalent.representative, pattern) AS representative
        FROM pg_temp.sqlmine_pattern_rows counted LEFT JOIN equivalent_patterns equivalent USING (merged_partition_id, pattern)
        WHERE counted.status = 'counted' OFFSET 0
    ), expanded AS (
        SELECT merged_partition_id, pattern, count, max_uncounted_support, representative FROM equivalent_patterns
        UNION ALL
        SELECT parent.merged_partition_id, parent.pattern || child.extension, child.count, parent.max_uncounted_support,
               child.representative
        FROM expanded parent
        JOIN children child
            ON (child.merged_partition_id, child.parent_pattern) = (parent.merged_partition_id, parent.representative)
    )
    SELECT merged_partition_id / merged_partition_count, pattern, count, max_uncounted_support
    FROM pg_temp.sqlmine_pattern_rows WHERE status = 'counted'
    UNION ALL
    SELECT merged_partition_id / merged_partition_count, pattern, count, max_uncounted_support
    FROM expanded WHERE count IS NOT NULL;
END $$;

-- Maps each proper prefix of the patterns to the extensions that follow it.
CREATE FUNCTION build_candidate_trie(patterns text[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_object_agg(prefix::text, extensions::text), '{}')
    FROM (SELECT pattern[: prefix_length] AS prefix, array_agg(DISTINCT pattern[prefix_length + 1]) AS extensions
          FROM (SELECT unnest(patterns)::integer[]) unnested (pattern), generate_series(0, cardinality(pattern) - 1) prefix_length
          GROUP BY 1) prefixes
$$;

-- The item ids of the candidates that resume_trie leads to, or of all candidates. NULL without candidate_trie.
CREATE FUNCTION list_trie_items(candidate_trie jsonb, resume_trie jsonb) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF candidate_trie IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(
        WITH RECURSIVE patterns (pattern) AS (
            SELECT '{}'::integer[]
            UNION ALL
            SELECT pattern || unnest(coalesce(resume_trie ->> pattern::text, candidate_trie ->> pattern::text)::integer[])
            FROM patterns)
        SELECT DISTINCT abs(pattern[cardinality(pattern)]) FROM patterns WHERE pattern <> '{}');
END $$;
