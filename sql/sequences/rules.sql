-- Counts and measures the sequential rules. A rule's consequent is the last element of a selected pattern.

-- Counts candidates in all sequences, into pg_temp.sqlmine_candidate_counts. The argument is that of search_work_units.
CREATE FUNCTION count_patterns_in_all_sequences(run run, candidate_tries jsonb) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    c_run_id constant bigint := set_run_id(NULL);
    v_merged_partition_count integer := 1;
BEGIN
    PERFORM create_temporary_table('pattern_rows', '(LIKE pattern_row)');
    IF candidate_tries IS NOT NULL THEN
        PERFORM encode_event_partitions(run, ARRAY(
            SELECT DISTINCT unnest(list_trie_items(value, NULL)) FROM jsonb_each(candidate_tries)));
        v_merged_partition_count := choose_merged_partition_count(run);
        PERFORM count_candidate_patterns(run, assign_merged_partitions(run.plan, v_merged_partition_count),
                                         v_merged_partition_count, candidate_tries);
    END IF;
    PERFORM create_temporary_table('candidate_counts', format($q$AS
        SELECT group_id, item_ids, count, occurrence_count, followed_count, compute_median(gap_lists) AS median_gap
        FROM (SELECT merged_partition_id / %s AS group_id, pattern AS item_ids, sum(count) AS count,
                     sum(occurrence_count) AS occurrence_count, sum(followed_count) AS followed_count,
                     array_agg(ROW(ticks)::float_list) AS gap_lists
              FROM pg_temp.sqlmine_pattern_rows GROUP BY 1, 2) totals$q$, v_merged_partition_count));
    PERFORM set_run_id(c_run_id);
END $$;

-- Fills pg_temp.sqlmine_sequential_rules with the rules that may reach min_confidence, and counts their parts. The search has not
-- counted an antecedent that lacks a required item. A baseline is the consequent after the item that is in every transaction.
CREATE FUNCTION count_sequential_rules(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
DECLARE
    v_candidate_tries jsonb;
BEGIN
    PERFORM create_temporary_table('sequential_rules', render_sql($q$AS
        SELECT r.*, CASE WHEN {{has_limited_gap}} THEN item_count + 1 || consequent END AS baseline
        FROM (SELECT group_id, item_ids, count, item_ids[: length] AS antecedent, item_ids[length + 1 :] AS consequent
              FROM pg_temp.sqlmine_sequential_patterns, get_antecedent_length(item_ids) length
              WHERE is_selected AND length > 0) r
        JOIN pg_temp.sqlmine_groups USING (group_id)
        LEFT JOIN pg_temp.sqlmine_sequential_patterns a
          ON (a.group_id, a.item_ids) = (r.group_id, r.antecedent) AND a.is_selected
        WHERE a.count IS NULL OR meets_min_ratio(r.count, a.count, {{min_confidence}})$q$,
        jsonb_build_object('has_limited_gap', has_limited_gap(run.source), 'min_confidence', (run.options).min_confidence)));
    EXECUTE $q$
        SELECT jsonb_object_agg(group_id, trie)
        FROM (SELECT group_id, build_candidate_trie(array_agg(pattern::text) || array_agg(consequent::text))
                               || jsonb_object_agg('gaps' || pattern::text, cardinality(pattern) - cardinality(consequent))
                               || jsonb_object_agg('antecedent' || trim_array(pattern, cardinality(consequent))::text, 0) AS trie
              FROM (SELECT group_id, item_ids AS pattern, consequent FROM pg_temp.sqlmine_sequential_rules
                    UNION SELECT group_id, baseline, consequent FROM pg_temp.sqlmine_sequential_rules WHERE baseline IS NOT NULL
                   ) candidates GROUP BY group_id) tries$q$
    INTO v_candidate_tries;
    PERFORM count_patterns_in_all_sequences(run, v_candidate_tries);
    PERFORM log_stage('rules', 'measured the rules');
END $$;

-- Under a limited gap, the lift is the share of the antecedent's occurrences that the consequent follows, over that share for all
-- transactions. The numerator and the denominator are integers, so min_lift is exact.
CREATE FUNCTION build_sequential_rules_sql(options options, source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT {{group_columns}} antecedent, consequent, count, support, confidence, lift_numerator::float8 / lift_denominator
               AS lift, leverage, conviction, antecedent_count, consequent_count, text, {{median_gap}} AS median_gap
        FROM (SELECT rule.group_id, a_text.pattern AS antecedent, c_text.pattern AS consequent, {{measures}}, r_text.text,
                     r.median_gap,
                     coalesce(r.followed_count::numeric * everything.occurrence_count, r.count::numeric * a.basket_count)
                         AS lift_numerator,
                     coalesce(a.occurrence_count::numeric * baseline.followed_count, a.count::numeric * c.count)
                         AS lift_denominator
              FROM pg_temp.sqlmine_sequential_rules rule
              JOIN pg_temp.sqlmine_candidate_counts r USING (group_id, item_ids)
              JOIN (SELECT counts.*, basket_count FROM pg_temp.sqlmine_candidate_counts counts
                    JOIN pg_temp.sqlmine_groups USING (group_id)) a ON (a.group_id, a.item_ids) = (rule.group_id, antecedent)
              JOIN pg_temp.sqlmine_candidate_counts c ON (c.group_id, c.item_ids) = (rule.group_id, consequent)
              LEFT JOIN pg_temp.sqlmine_candidate_counts baseline
                ON (baseline.group_id, baseline.item_ids) = (rule.group_id, rule.baseline)
              LEFT JOIN pg_temp.sqlmine_candidate_counts everything
                ON (everything.group_id, everything.item_ids) = (rule.group_id, rule.baseline[: 1])
              JOIN pg_temp.sqlmine_patterns r_text ON (r_text.group_id, r_text.item_ids) = (rule.group_id, rule.item_ids)
              JOIN pg_temp.sqlmine_patterns a_text ON (a_text.group_id, a_text.item_ids) = (rule.group_id, antecedent)
              JOIN pg_temp.sqlmine_patterns c_text ON (c_text.group_id, c_text.item_ids) = (rule.group_id, consequent)
              WHERE meets_min_ratio(r.count, a.count, {{min_confidence}})) rules
        JOIN pg_temp.sqlmine_groups g USING (group_id)
        WHERE lift_numerator >= lift_denominator * {{min_lift}}$q$, jsonb_build_object(
        'group_columns', build_group_columns_sql(source), 'measures', build_rule_measures_sql(),
        'median_gap', build_gap_sql(source.event_time, 'median_gap'), 'min_confidence', options.min_confidence,
        'min_lift', coalesce(options.min_lift, 0)))
$$;


