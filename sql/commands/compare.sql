-- compare: finds the itemsets or sequential patterns whose support differs significantly between two data sets.

CREATE FUNCTION describe_compare() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "auto", "keep": "all", "max_q_value": 0.05, "group_min_count": 5}'::jsonb,
           '{output}'::text[], '{differences}'::text[]
$$;

CREATE FUNCTION run_compare(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_paired_counts_sql text;
    v_tested_count bigint;
    v_difference_count bigint;
BEGIN
    PERFORM require_two_datasets(run.options);
    IF (run.options).runs IS NOT NULL THEN
        run.options := resolve_compared_runs(run.options, (run.output).caller_schemas);
    END IF;
    run := combine_datasets(run);
    run.options := parse_item_options(run.options, run.source);
    run := read_source(run);
    PERFORM raise_error('invalid source',
                        format('data set %s contains no baskets',
                               coalesce(quote_literal((run.options).groups[dataset_index]), dataset_index::text)),
                        'Check the spelling of its name, and any filter on the rows.')
    FROM generate_series(1, 2) dataset_index
    WHERE NOT EXISTS (SELECT FROM pg_temp.sqlmine_groups g WHERE (to_jsonb(g) -> 'g1')::integer = dataset_index)
      AND NOT is_dry_run();
    IF (run.options).sequence IS NOT NULL THEN
        PERFORM find_requested_sequences(run);
        v_paired_counts_sql := count_patterns_in_both_datasets(run);
        v_tested_count := (SELECT count(*) FROM pg_temp.sqlmine_patterns);
    ELSIF find_requested_itemsets(run, get_max_pattern_count(run.options)) THEN
        PERFORM count_in_both_datasets(run);
        PERFORM decode_itemsets(run.options, run.source);
        PERFORM store_design_effects(run) WHERE (run.source).customer_key_sql IS NOT NULL;
        v_paired_counts_sql := build_paired_counts_sql();
        v_tested_count := (SELECT count(*) / 2 FROM pg_temp.sqlmine_frequent_itemsets);
    ELSE
        PERFORM raise_itemset_limit_error(run, get_max_pattern_count(run.options));
    END IF;
    PERFORM drop_work_relations('datasets');

    v_difference_count := publish_result(
        run, 'differences', build_differences_sql(run.options, run.source, v_tested_count, v_paired_counts_sql));
    PERFORM log_plan(jsonb_build_object('itemsets_tested', v_tested_count));
    PERFORM emit_warning(format(
        '%s of the %s %s that are frequent in either data set differ, at a false discovery rate of %s',
        format_count(v_difference_count), format_count(v_tested_count),
        CASE WHEN (run.options).sequence IS NULL THEN 'itemsets' ELSE 'patterns' END, (run.options).max_q_value));
END $$;
