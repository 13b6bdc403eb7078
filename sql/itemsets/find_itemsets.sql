-- Mines the tid-lists into encoded itemsets in pg_temp.sqlmine_frequent_itemsets, at the groups' current thresholds.
-- It can be called again with other thresholds. Returns false if the itemsets exceed max_pattern_count.
CREATE FUNCTION find_itemsets(run run, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_start_time timestamptz := clock_timestamp();
    v_algorithm text;
    v_frequent_item_count bigint;
BEGIN
    PERFORM encode_items(run.options);
    v_algorithm := plan_algorithm(run.options, run.plan);
    v_frequent_item_count := reset_frequent_itemsets();
    PERFORM log_level(1, (SELECT count(*) FROM pg_temp.sqlmine_items), v_frequent_item_count, get_seconds_since(v_start_time));
    max_pattern_count := max_pattern_count - v_frequent_item_count;
    IF max_pattern_count < 0 OR (run.options).max_size = 1
       OR NOT EXISTS (SELECT FROM pg_temp.sqlmine_groups WHERE item_count > 1 AND class_count > 0) THEN
        RETURN max_pattern_count >= 0;
    END IF;

    PERFORM encode_partitions(run);
    PERFORM log_stage('encode',
                      format('%s items are frequent; mining with %s', format_count(v_frequent_item_count), v_algorithm));
    CASE v_algorithm
        WHEN 'apriori' THEN RETURN mine_apriori(run.options, run.plan, max_pattern_count);
        WHEN 'partition' THEN RETURN mine_two_pass(run, max_pattern_count);
        WHEN 'data_distribution' THEN RETURN mine_data_distribution(run.options, run.plan, max_pattern_count);
    END CASE;
END $$;

-- SQL for the kernel's search argument. row_alias names a row that has the columns prefix_item_ids and ancestor_pairs.
CREATE FUNCTION build_search_parameters_sql(options options, min_count_sql text, max_pattern_count bigint, row_alias text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT render_sql(
        'ROW({{min_count}}, {{max_size:literal}}, {{max_pattern_count}}, {{row_alias:identifier}}.prefix_item_ids, '
        '{{keep:literal}}, {{row_alias:identifier}}.ancestor_pairs)::sqlmine_internal.search_parameters',
        jsonb_build_object('min_count', min_count_sql, 'max_size', options.max_size, 'max_pattern_count', max_pattern_count,
                           'row_alias', row_alias, 'keep', CASE WHEN is_pruned_search(options) THEN options.keep ELSE 'all' END))
$$;
