-- Coordinates mine_sequences. A single merged partition is searched exactly, with its prefix classes divided among the tasks.
-- Several merged partitions require two passes, as in the Partition algorithm.

-- Writes the patterns to pg_temp.sqlmine_sequential_patterns, and selects those that satisfy the options. Returns NULL, or on
-- overflow the length of the longest pattern.
CREATE FUNCTION find_sequences(run run, max_pattern_count bigint) RETURNS integer
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_options options := run.options;
    v_merged_partition_count integer;
    v_work_units_sql text;
    v_overflow_length integer;
BEGIN
    PERFORM encode_items(run.options);
    PERFORM share_dictionary() WHERE v_options.routine = 'compare';
    PERFORM create_temporary_table(
        'sequential_patterns', '(group_id integer, item_ids integer[], count bigint, status "char", is_selected boolean)');
    IF NOT EXISTS (SELECT FROM pg_temp.sqlmine_groups WHERE class_count > 0) THEN
        RETURN NULL;
    END IF;
    PERFORM encode_event_partitions(run, rule_item_ids => NULL);
    v_merged_partition_count := choose_merged_partition_count(run);
    v_work_units_sql := assign_merged_partitions(run.plan, v_merged_partition_count);
    PERFORM log_stage('encode', format('%s items are frequent', format_count(sum(item_count)))) FROM pg_temp.sqlmine_groups;

    v_overflow_length := search_merged_partitions(
        run, v_work_units_sql, v_merged_partition_count,
        CASE v_merged_partition_count WHEN 1 THEN max_pattern_count ELSE greatest(max_pattern_count, 1000000) END);
    IF v_overflow_length IS NOT NULL AND v_merged_partition_count > 1 AND v_options.partitions IS NOT NULL THEN
        -- The local threshold of a small merged partition may cause an overflow that the global threshold does not.
        v_options.partitions := NULL;
        run.options := v_options;
        RETURN find_sequences(run, max_pattern_count);
    ELSIF v_overflow_length IS NOT NULL THEN
        RETURN v_overflow_length;
    END IF;

    -- An uncounted pattern has no count from some merged partition, but the upper bound of its count meets min_count.
    INSERT INTO pg_temp.sqlmine_sequential_patterns
    SELECT group_id, pattern, count,
           CASE WHEN counted_partition_count < v_merged_partition_count THEN 'uncounted'::"char" ELSE 'counted' END, true
    FROM (SELECT group_id, pattern, sum(count) AS count, count(*) AS counted_partition_count,
                 sum(max_uncounted_support) AS max_uncounted_support
          FROM list_local_patterns(v_merged_partition_count) GROUP BY group_id, pattern) totals
    JOIN pg_temp.sqlmine_groups groups USING (group_id)
    WHERE count + CASE WHEN counted_partition_count < v_merged_partition_count THEN groups.min_count - 1 - max_uncounted_support
                       ELSE 0 END >= groups.min_count;
    IF EXISTS (SELECT FROM pg_temp.sqlmine_sequential_patterns WHERE status = 'uncounted') THEN
        PERFORM count_candidate_patterns(run, v_work_units_sql, v_merged_partition_count, (
            SELECT jsonb_object_agg(group_id, trie)
            FROM (SELECT group_id, build_candidate_trie(array_agg(item_ids::text)) AS trie
                  FROM pg_temp.sqlmine_sequential_patterns WHERE status = 'uncounted' GROUP BY group_id) tries));
        UPDATE pg_temp.sqlmine_sequential_patterns patterns SET count = totals.count, status = 'counted'
        FROM (SELECT group_id, pattern, sum(count) AS count FROM list_local_patterns(v_merged_partition_count)
              GROUP BY 1, 2) totals
        WHERE (totals.group_id, totals.pattern) = (patterns.group_id, patterns.item_ids);
        DELETE FROM pg_temp.sqlmine_sequential_patterns patterns USING pg_temp.sqlmine_groups groups
        WHERE groups.group_id = patterns.group_id AND (status = 'uncounted' OR count < min_count);
    END IF;
    SELECT max(cardinality(item_ids)) INTO v_overflow_length FROM pg_temp.sqlmine_sequential_patterns
    HAVING count(*) > max_pattern_count OR max(cardinality(item_ids)) > 1000;
    PERFORM filter_patterns(run.options, run.source) WHERE v_overflow_length IS NULL;
    RETURN v_overflow_length;
END $$;
