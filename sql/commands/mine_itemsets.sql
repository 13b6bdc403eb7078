-- mine_itemsets: finds the frequent itemsets of a source.

CREATE FUNCTION describe_mine_itemsets() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "auto", "keep": "all"}'::jsonb,
           '{source, item, output}'::text[], '{items, itemsets}'::text[]
$$;

-- Reads the source, and writes the tables of items and itemsets. mine_rules and refresh continue with the returned run.
CREATE FUNCTION mine_and_publish_itemsets(run run) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    c_max_results constant bigint := (run.options).max_results;
    c_max_pattern_count constant bigint := get_max_pattern_count(run.options);
BEGIN
    PERFORM lock_and_validate_output(run.options, run.output, list_state_kinds()) WHERE (run.options).period IS NOT NULL;
    run := find_basket_columns(run);
    IF (run.options).period IS NULL THEN
        PERFORM drop_state(run.options, run.output);
        run := read_source(run);
    ELSE
        run := read_periods(run);
    END IF;
    PERFORM warn_about_large_baskets(run.options);
    run.output.extra_metadata := build_null_model_metadata(run.options, run.source);
    IF NOT find_requested_itemsets(run, c_max_pattern_count) THEN
        PERFORM raise_itemset_limit_error(run,
            CASE WHEN c_max_pattern_count = c_max_results OR compute_selected_lower_bound(run.options) > c_max_results
                 THEN c_max_results ELSE c_max_pattern_count END);
    ELSIF c_max_pattern_count > c_max_results THEN
        PERFORM raise_itemset_limit_error(run, c_max_results)
        FROM pg_temp.sqlmine_itemsets WHERE is_selected HAVING count(*) > c_max_results;
    END IF;
    PERFORM add_itemset_measures(run);
    PERFORM close_state(run.output) WHERE (run.options).period IS NOT NULL;
    IF (run.options).group_min_count IS NOT NULL THEN
        PERFORM warn_about_small_groups(run.options, run.source);
    END IF;

    PERFORM check_result_limit(run, 'items', publish_items(run));
    IF publish_itemsets(run) = 0 THEN
        PERFORM warn_about_no_itemsets(run);
    END IF;
    PERFORM empty_stale_result(run, 'baskets');
    RETURN run;
END $$;

CREATE FUNCTION run_mine_itemsets(run run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    run := mine_and_publish_itemsets(run);
    PERFORM empty_stale_result(run, 'rules');
END $$;
