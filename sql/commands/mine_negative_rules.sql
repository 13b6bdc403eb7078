-- mine_negative_rules: counts the co-occurrences of every frequent itemset with every frequent item, and selects the pairs
-- whose count is lower than expected under independence.

CREATE FUNCTION describe_mine_negative_rules() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "auto", "keep": "all", "min_confidence": 0.95, "max_lift": 0.5, "max_size": 2}'::jsonb,
           '{source, item, output}'::text[], '{rules}'::text[]
$$;

CREATE FUNCTION run_mine_negative_rules(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_max_pattern_count constant bigint := greatest((run.options).max_results, 10000000);
BEGIN
    PERFORM drop_state(run.options, run.output) WHERE (run.options).replace;
    run := read_source(find_basket_columns(run));
    IF NOT find_requested_itemsets(run, c_max_pattern_count) THEN
        PERFORM raise_itemset_limit_error(run, c_max_pattern_count);
    ELSIF NOT find_negative_rules(run) THEN
        PERFORM raise_negative_rule_limit_error(run.options, run.source);
    END IF;
    IF publish_result(run, 'rules', build_negative_rules_sql(run.source)) = 0 THEN
        PERFORM emit_warning('no negative rule meets the thresholds; lower min_support or min_confidence, or raise max_lift');
    END IF;
END $$;
