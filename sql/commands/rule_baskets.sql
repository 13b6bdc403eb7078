-- rule_baskets: lists the baskets that contain a rule's antecedent, and whether each also contains its consequent.

CREATE FUNCTION describe_rule_baskets() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{}'::jsonb,
           '{antecedent, consequent, output}'::text[], '{baskets}'::text[]
$$;

CREATE FUNCTION run_rule_baskets(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    c_rules constant regclass := find_relation(get_result_table_name(run.output, 'rules'));
    v_antecedent_count bigint;
    v_basket_count bigint;
BEGIN
    run := resolve_mined_source(run, c_rules);
    PERFORM require_single_group(c_rules, c_options.group_values), warn_of_unknown_group(c_rules, c_options.group_values);
    PERFORM require_distinct_column_names((run.source).basket, 'basket',
                                          '{kind}');
    PERFORM require_option(
        filter_parsable_items(run.options, run.source, 'the rule', c_options.antecedent || c_options.consequent)
            = c_options.antecedent || c_options.consequent,
        'antecedent and consequent', c_options.antecedent || c_options.consequent,
        format('items of type %s', ((run.source).item).type));
    EXECUTE format('SELECT min(antecedent_count) FROM %s rules WHERE antecedent::text[] @> $1 AND antecedent::text[] <@ $1',
                   build_group_rows_sql(c_rules, c_options.group_values))
    INTO v_antecedent_count USING c_options.antecedent;
    IF (get_result_options(c_rules) ? 'item') IS NOT TRUE THEN
        PERFORM require_reproducible_count(c_rules, c_options.antecedent, v_antecedent_count,
                                           (compute_bundle_totals(run.options, run.source, c_options.antecedent,
                                                                  'true')).basket_count);
    END IF;
    v_basket_count := publish_result(run, 'baskets', format('SELECT %s kind FROM %s',
        render_columns((run.source).basket, 'b{{index}} {{collation}} AS {{name:identifier}}, '),
        build_basket_scan_sql(run.source, build_containing_baskets_sql(
            run.options, run.source, c_options.antecedent, c_options.antecedent || c_options.consequent, '',
            format($q$CASE WHEN count(DISTINCT item) FILTER (WHERE ARRAY[item] <@ %s) = %s THEN 'supports' ELSE 'breaks' END$q$,
                   build_item_array_sql(run.source, c_options.consequent),
                   (SELECT count(DISTINCT item) FROM unnest(c_options.consequent) item)),
            build_group_condition(find_model_group_columns(c_rules), c_options.group_values)), 'kind text')));
    IF v_basket_count <> v_antecedent_count THEN
        PERFORM emit_warning(format('the antecedent is in %s baskets of this source, and in %s of those that were mined; '
                                    'repeat any where condition of that run',
                                    format_count(v_basket_count), format_count(v_antecedent_count)));
    ELSIF v_basket_count = 0 THEN
        PERFORM emit_warning(format('no basket contains the antecedent; its items must be values of the column "%s", not labels',
                                    (run.options).item));
    END IF;
END $$;
