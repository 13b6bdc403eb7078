-- mine_rules: finds the frequent itemsets of a source, and generates their association rules.

CREATE FUNCTION describe_mine_rules() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "auto", "keep": "all", "min_confidence": 0.5}'::jsonb,
           '{source, item, output}'::text[], '{items, itemsets, rules}'::text[]
$$;

CREATE FUNCTION publish_and_check_rules(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_rule_count constant bigint := check_result_limit(run, 'rules', publish_rules(run));
BEGIN
    PERFORM warn_about_default_confidence(run.options, run.source);
    PERFORM warn_about_no_rules(run) WHERE c_rule_count = 0;
END $$;

CREATE FUNCTION run_mine_rules(run run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    run := mine_and_publish_itemsets(run);
    PERFORM publish_and_check_rules(run);
END $$;
