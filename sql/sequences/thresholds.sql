-- Finds the thresholds of a sequence search, for top_k and for a run that sets none.

-- The ratio by which to lower min_count so that patterns with these counts, in descending order, grow by missing_count. It
-- extrapolates a power law, because halving the threshold of long sequences can multiply their patterns by thousands.
CREATE FUNCTION estimate_threshold_ratio(min_count bigint, counts bigint[], missing_count bigint) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN cardinality(counts) < 4 THEN 0.5 ELSE least(0.95, greatest(0.5,
    (min_count::float8 / counts[(cardinality(counts) + 3) / 4])
    ^ (ln(1.2 + missing_count::float8 / cardinality(counts)) / ln(4::float8)))) END;

-- Lowers each group's threshold until it has target_count selected patterns, and raises it again after an overflow. The initial
-- thresholds are the minimum. Unless is_exact, only patterns of several elements count, and a large result ends the search.
-- Returns whether pg_temp.sqlmine_sequential_patterns has the patterns of the final thresholds.
CREATE FUNCTION search_sequence_thresholds(run run, target_count integer, max_pattern_count bigint,
                                           is_exact boolean DEFAULT false, timeout_seconds numeric DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_start_time constant timestamptz := clock_timestamp();
    v_ratio numeric;
    v_finished_group_ids integer[];
    v_min_counts bigint[];
BEGIN
    PERFORM start_threshold_search(item_rank => 11, max_initial_ratio => 0.75, max_initial_threshold => (
        SELECT max(count) FROM pg_temp.sqlmine_items WHERE is_required));
    LOOP
        RAISE NOTICE 'searching for a threshold: trying %', format_thresholds();
        IF find_sequences(run, max_pattern_count) IS NOT NULL THEN
            EXIT WHEN NOT increase_thresholds() OR get_seconds_since(c_start_time) > timeout_seconds;
            CONTINUE;
        END IF;
        SELECT array_agg(group_id) FILTER (WHERE cardinality(counts) >= target_count),
               array_agg(counts[target_count]) FILTER (WHERE cardinality(counts) >= target_count),
               -- Where single items are nearly all the patterns, a smaller step would need too many iterations.
               min(estimate_threshold_ratio(
                   min_count, CASE WHEN cardinality(counts) >= 8 THEN counts ELSE all_counts END,
                   greatest(target_count - cardinality(counts),
                            CASE WHEN cardinality(counts) < 8 THEN cardinality(all_counts) END)
               )) FILTER (WHERE cardinality(counts) < target_count)
        INTO v_finished_group_ids, v_min_counts, v_ratio
        FROM (SELECT group_id, array_agg(count ORDER BY count DESC) AS all_counts,
                     coalesce(array_agg(count ORDER BY count DESC)
                                  FILTER (WHERE is_selected AND (is_exact OR 0 < ANY (item_ids[2 :]))), '{}') AS counts
              FROM pg_temp.sqlmine_sequential_patterns GROUP BY group_id) by_group
        JOIN pg_temp.sqlmine_groups USING (group_id);
        PERFORM set_min_counts(v_finished_group_ids, v_min_counts);
        DELETE FROM pg_temp.sqlmine_sequential_patterns patterns USING pg_temp.sqlmine_groups groups
        WHERE groups.group_id = patterns.group_id AND count < min_count;
        IF NOT is_exact AND (SELECT count(*) FROM pg_temp.sqlmine_sequential_patterns) >= max_pattern_count / 4
           OR get_seconds_since(c_start_time) > timeout_seconds THEN
            RETURN true;
        ELSIF NOT decrease_thresholds(v_finished_group_ids, coalesce(v_ratio, 0.5)) THEN
            RETURN true;
        END IF;
    END LOOP;
    PERFORM restore_feasible_thresholds();
    RETURN false;
END $$;

-- Mines at fixed or searched thresholds, or raises the result limit error.
CREATE FUNCTION find_requested_sequences(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    c_group_count constant bigint := (SELECT count(*) FROM pg_temp.sqlmine_groups);
    v_max_pattern_count bigint := get_max_pattern_count(c_options);
    v_overflow_length integer;
BEGIN
    PERFORM apply_item_options(run), set_thresholds(c_options);
    IF c_options.top_k IS NOT NULL AND c_options.keep <> 'maximal' THEN
        -- A small limit first, because an iteration that overflows takes longest.
        v_max_pattern_count := least(v_max_pattern_count, (30000 + 20::bigint * c_options.top_k) * greatest(c_group_count, 1));
        WHILE NOT search_sequence_thresholds(run, c_options.top_k, v_max_pattern_count, is_exact => true) LOOP
            PERFORM raise_sequence_limit_error(run, 0) WHERE v_max_pattern_count = get_max_pattern_count(c_options);
            v_max_pattern_count := least(get_max_pattern_count(c_options), v_max_pattern_count * 20);
            PERFORM set_thresholds(c_options);
        END LOOP;
    ELSIF c_options.min_support IS NULL AND c_options.min_count IS NULL THEN
        PERFORM set_automatic_min_counts(c_options.group_min_count);
        -- More candidates give more distinct patterns, but on a large input each costs more.
        IF NOT search_sequence_thresholds(run, CASE WHEN (run.plan).row_count <= 100000 THEN 1500 ELSE 100 END,
                                          20000 * greatest(c_group_count, 2)) THEN
            v_overflow_length := find_sequences(run, v_max_pattern_count);
        END IF;
        PERFORM emit_warning(concat('neither min_support nor min_count is set, so the run chose ', format_thresholds(),
                                    CASE WHEN selects_distinct_patterns(c_options)
                                         THEN ', and keeps a short list of distinct patterns' END))
        WHERE c_group_count > 0;
    ELSE
        v_overflow_length := find_sequences(run, v_max_pattern_count);
    END IF;
    PERFORM raise_sequence_limit_error(run, v_overflow_length) WHERE v_overflow_length IS NOT NULL;
    PERFORM log_plan(jsonb_build_object('min_count', min(min_count))) FROM pg_temp.sqlmine_groups;
END $$;

CREATE FUNCTION raise_sequence_limit_error(run run, overflow_length integer) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    v_item_count numeric := (SELECT sum(item_count) FROM pg_temp.sqlmine_groups);
    -- Each item after the first can be an S-extension or an I-extension, which bounds the number of patterns up to a size.
    v_suggested_max_size integer := (SELECT max(size) FROM generate_series(1, 30) size
                                     WHERE v_item_count * (2 * v_item_count + 1) ^ (size - 1) <= (run.options).max_results);
BEGIN
    IF overflow_length > 1000 THEN
        PERFORM raise_error('too many results', 'a frequent pattern has more than 1,000 items',
                            'Raise min_support, or set max_size to 1000 or less.');
    END IF;
    PERFORM set_automatic_min_counts(NULL);
    PERFORM search_sequence_thresholds(run, target_count => 1000, max_pattern_count => least(5000, (run.options).max_results),
                                       timeout_seconds => 1.5);
    PERFORM raise_result_limit_error(
        run.options, 'patterns',
        'Raise min_support, set max_size or a time constraint such as max_gap, or raise max_results.' || format_suggestions(
            CASE WHEN has_fixed_threshold(run.options) THEN 'max_size => ' || v_suggested_max_size END,
            (SELECT format_suggested_count(run.source, max(min_count)) FROM pg_temp.sqlmine_groups)));
END $$;
