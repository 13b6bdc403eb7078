-- find_substitutes: lists the items that customers buy instead of each other.

CREATE FUNCTION describe_find_substitutes() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "apriori", "keep": "all", "min_count": 5, "per_item": 10}'::jsonb,
           '{source, basket, item, customer, output}'::text[], '{substitutes}'::text[]
$$;

CREATE FUNCTION run_find_substitutes(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_source source_description;
    v_customer_columns source_column[];
    v_min_strength float8;
BEGIN
    PERFORM require_option((run.options).taxonomy IS NULL OR (run.options).taxonomy_level IS NOT NULL, 'taxonomy_level',
                           (run.options).taxonomy_level, 'set with taxonomy, because substitutes are on one level');
    run := find_basket_columns(run);
    -- All of a customer's baskets must be in one partition.
    v_source := run.source;
    v_customer_columns := find_key_columns(v_source.relation, 'customer', (run.options).customer);
    v_source.hashed_column_count := cardinality(v_customer_columns);
    v_source.basket := v_customer_columns || v_source.basket;
    run.source := v_source;
    run := read_source(run);

    PERFORM apply_item_options(run), set_thresholds(run.options), encode_items(run.options);
    PERFORM plan_algorithm(run.options, run.plan), encode_partitions(run), store_listed_items(run.source);
    -- An error rate of 0.05 is divided among all pairs. A shortfall's strength cannot exceed its expected count.
    v_min_strength := (SELECT ln(20 * greatest(1, max(item_count) ^ 2 / 2)) FROM pg_temp.sqlmine_groups);
    PERFORM store_customer_rates(run), store_substitute_items(run, v_min_strength);
    PERFORM log_stage('rates', 'computed the purchase rates of each customer');
    PERFORM store_substitute_candidates(run.plan, v_min_strength);
    PERFORM log_stage('expect', 'computed the expected count of each pair');
    IF publish_result(run, 'substitutes', build_substitutes_sql(run, v_min_strength)) = 0 THEN
        PERFORM emit_warning('no two items share significantly fewer baskets than their customers'' rates predict; '
                             'the test needs customers who buy both items repeatedly');
    END IF;
END $$;
