-- derive_rules: encodes a stored table of itemsets, and generates its rules without reading the source.

CREATE FUNCTION describe_derive_rules() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"min_confidence": 0.5}'::jsonb,
           '{output}'::text[], '{rules}'::text[]
$$;

CREATE FUNCTION run_derive_rules(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_seed constant bigint := get_run_seed();
    v_options options := run.options;
    v_itemsets_table regclass := find_relation(get_result_table_name(run.output, 'itemsets'));
BEGIN
    IF v_itemsets_table IS NULL THEN
        PERFORM raise_error('unusable result', format('table %s does not exist', get_result_table_name(run.output, 'itemsets')),
                            'Call mine_itemsets with this output first.');
    END IF;
    run.source.item := find_key_column(v_itemsets_table, 'items', allow_array => true);
    run.output.mining_metadata := get_result_metadata(v_itemsets_table);
    run.output.extra_metadata := jsonb_build_object('null_model', (run.output).mining_metadata -> 'null_model',
                                                    'group_null_models', (run.output).mining_metadata -> 'group_null_models');
    run.source.item.number_type := (run.output).mining_metadata ->> 'number_type';
    run.source.group_by := find_group_columns(v_itemsets_table, 'items');
    IF (run.options).across THEN
        v_options.taxonomy := coalesce(v_options.taxonomy, (get_result_options(v_itemsets_table) ->> 'taxonomy')::oid);
        PERFORM require_option(v_options.taxonomy IS NOT NULL, 'taxonomy', v_options.taxonomy,
                               'a table of (child, parent) when across is true');
        run.options := v_options;
        PERFORM require_option(((read_taxonomy(run)).source).item = (run.source).item, 'taxonomy', v_options.taxonomy,
                               'of the same type as the stored items');
    END IF;
    run.options := parse_item_options(run.options, run.source);
    PERFORM create_dictionary(run);
    PERFORM load_frequent_itemsets(encode_stored_itemsets(run.source, v_itemsets_table));
    IF (run.output).mining_metadata -> 'options' ? 'label' THEN
        run.source.label_query := 'SELECT item::text COLLATE "C" AS item_text, label FROM '
                                  || find_sibling_table(v_itemsets_table, 'items');
        PERFORM look_up_item_labels(run.source) WHERE (run.source).label_query IS NOT NULL;
    END IF;
    PERFORM check_item_options(run.options, run.source);
    PERFORM log_itemset_levels() WHERE NOT (run.options).is_refresh;
    PERFORM check_rule_lower_bound(run);
    PERFORM decode_itemsets(run.options, run.source);

    -- With EXISTS the planner assumes an early match and chooses a nested loop, which is quadratic when there is no match.
    IF (SELECT count(*) - count(a.key)
        FROM generate_single_consequent_rules(c_seed) r LEFT JOIN pg_temp.sqlmine_itemsets a ON a.key = r.antecedent) > 0 THEN
        PERFORM raise_error('unusable result', format('%s contains itemsets without their subsets', v_itemsets_table),
                            'Rules need the count of every subset. Use mine_rules, or mine the itemsets again with no filter.');
    END IF;
    PERFORM prepare_rule_filters(run.options, run.source);
    PERFORM save_derive_options(run);
    IF (run.options).top_k IS NOT NULL AND (run.options).correction IS DISTINCT FROM 'bonferroni' THEN
        PERFORM set_top_k_thresholds(run.options, run.source, (run.options).top_k);
        PERFORM delete_infrequent_itemsets();
    END IF;
    PERFORM publish_and_check_rules(run);
END $$;
