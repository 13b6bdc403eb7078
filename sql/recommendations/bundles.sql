-- Support for bundles, which returns one row per product family, represented by its strongest rule.

-- Aggregates the baskets that contain all of items. revenue includes only those items.
CREATE FUNCTION compute_bundle_totals(options options, source source_description, items text[], group_condition text,
                                      OUT revenue numeric, OUT customer_count bigint, OUT basket_count bigint)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT * FROM ' || read_as_caller(format('SELECT sum(revenue), %s AS customer_count, count(*) FROM (%s) baskets',
        CASE WHEN options.customer IS NULL THEN 'NULL::bigint' ELSE 'count(DISTINCT customer)' END,
        build_containing_baskets_sql(options, source, items, items,
            format(', %s AS value, %s AS customer', coalesce(build_line_value_sql(options, source), 'NULL::numeric'),
                   coalesce(build_customer_hash_sql(source.relation, options.customer), 'NULL::bigint')),
            format('sum(value) FILTER (WHERE ARRAY[item] <@ %s) AS revenue, min(customer) AS customer',
                   build_item_array_sql(source, items)), group_condition)),
        'revenue numeric, customer_count bigint, basket_count bigint')
    INTO revenue, customer_count, basket_count;
    PERFORM drop_work_relations('source_query');
END $$;

-- Returns seed_items, followed by the items of each rule that overlaps them and has at least a third of seed_strength and of
-- seed_lift, except excluded_items.
CREATE FUNCTION find_family(rules_sql text, seed_items text[], seed_strength float8, seed_lift float8, excluded_items text[])
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    v_linked_items text[];
BEGIN
    EXECUTE format($q$
        SELECT array_agg(item ORDER BY max_strength DESC, item)
        FROM (SELECT item, max(compute_strength(count, lift)) AS max_strength
              FROM %s rules, unnest((antecedent || consequent)::text[]) item
              WHERE lift > greatest(1, $3 / 3) AND compute_strength(count, lift) >= $2 / 3
                AND (antecedent || consequent)::text[] && $1 AND item <> ALL ($1 || $4)
              GROUP BY item) linked_items$q$, rules_sql)
    INTO v_linked_items USING seed_items, seed_strength, seed_lift, excluded_items;
    RETURN seed_items || v_linked_items;
END $$;

CREATE FUNCTION look_up_labels(items_table regclass, items text[]) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF items_table IS NOT NULL THEN
        EXECUTE 'SELECT ' || build_label_array_sql('$1', format('SELECT * FROM %s WHERE item::text = ANY ($1)', items_table))
        INTO items USING items;
    END IF;
    RETURN items;
END $$;

-- Whether rule_count is at least 80% of the number of baskets that contain item.
CREATE FUNCTION is_item_dominated_by_rule(options options, source source_description, rules regclass, item text,
                                          rule_count bigint, group_condition text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_items_table constant regclass := find_sibling_table(rules, 'items');
    v_item_count bigint;
BEGIN
    IF c_items_table IS NULL THEN
        v_item_count := (compute_bundle_totals(options, source, ARRAY[item], group_condition)).basket_count;
    ELSE
        EXECUTE format('SELECT count FROM %s WHERE item::text = $1 AND %s', c_items_table, group_condition)
        INTO v_item_count USING item;
    END IF;
    RETURN rule_count >= v_item_count * 0.8;
END $$;

-- Fills the revenue and customers of a bundle from the source, and warns if the source has changed.
CREATE FUNCTION measure_bundle(run run, rules regclass, group_condition text, INOUT bundle bundle, INOUT has_warned boolean)
LANGUAGE plpgsql AS $$
DECLARE
    c_items constant text[] := bundle.antecedent || bundle.consequent;
    v_totals record := compute_bundle_totals(run.options, run.source, c_items, group_condition);
BEGIN
    bundle.revenue := coalesce(v_totals.revenue, bundle.revenue);
    bundle.customers := coalesce(v_totals.customer_count, bundle.customers);
    IF v_totals.basket_count <> bundle.count AND NOT has_warned THEN
        PERFORM require_reproducible_count(rules, c_items, bundle.count, v_totals.basket_count);
        has_warned := true;
        PERFORM emit_warning(format(
            'source differs from the mined data: %s of its baskets contain %s, but the rule''s count is %s; '
            'revenue and customers are computed from source',
            format_count(v_totals.basket_count), format_name_list(c_items), format_count(bundle.count)));
    END IF;
END $$;

-- The bundles of one group. is_preselected means that all its rules are known to be significant.
CREATE FUNCTION list_group_bundles(run run, rules regclass, group_values text[], model null_model, is_preselected boolean)
RETURNS SETOF bundle LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    c_items_table constant regclass := find_sibling_table(rules, 'items');
    c_group_condition constant text := build_group_condition(find_model_group_columns(rules), group_values);
    c_rules_sql constant text := build_group_rows_sql(rules, group_values);
    c_columns constant text[] := (get_result_columns(rules))[coalesce(cardinality(group_values), 0) + 1 :];
    c_tests_rules constant boolean := model.basket_count IS NOT NULL AND NOT is_preselected;
    c_max_rejected_count constant integer := 3000;
    v_bundle bundle;
    v_items text[];
    v_rejected_count integer := 0;
    v_itemset_counts jsonb;
    v_is_significant boolean;
    v_excluded_items text[] := '{}'::text[];
    v_measured record;
    v_has_warned boolean := false;
BEGIN
    v_bundle.rank := 0;
    v_bundle.group_values := group_values;
    -- Pass 1 takes the significant rules among the first candidates, and pass 2 takes any rule.
    FOR pass_number IN CASE WHEN c_tests_rules THEN 1 ELSE 2 END .. 2 LOOP
        FOR v_bundle.antecedent, v_bundle.consequent, v_bundle.count, v_bundle.confidence, v_bundle.lift, v_bundle.strength,
            v_bundle.revenue, v_bundle.customers
        IN EXECUTE format($q$
            SELECT antecedent::text[], consequent::text[], count, confidence, lift, compute_strength(count, lift), %s, %s
            FROM %s r WHERE lift > 1 ORDER BY %s 6 DESC, confidence DESC, r.antecedent, r.consequent$q$,
            CASE WHEN 'value' = ANY (c_columns) THEN 'value' ELSE 'NULL' END,
            CASE WHEN 'customer_count' = ANY (c_columns) THEN 'customer_count' ELSE 'NULL' END, c_rules_sql,
            CASE c_options.rank_by WHEN 'value' THEN 'value DESC,' END)
        LOOP
            v_items := v_bundle.antecedent || v_bundle.consequent;
            CONTINUE WHEN v_items && v_excluded_items;
            IF c_tests_rules AND v_itemset_counts IS NULL AND cardinality(v_bundle.antecedent) > 1 THEN
                v_itemset_counts := load_itemset_counts(rules, c_group_condition);
            END IF;
            v_is_significant := NOT c_tests_rules OR is_significant_rule(
                model, v_itemset_counts, v_bundle.antecedent, v_bundle.consequent, v_bundle.count,
                round(v_bundle.count / v_bundle.confidence)::bigint,
                round(v_bundle.confidence / v_bundle.lift * model.basket_count)::bigint);
            IF pass_number = 1 AND NOT v_is_significant THEN
                v_rejected_count := v_rejected_count + 1;
                EXIT WHEN v_rejected_count = c_max_rejected_count;
                CONTINUE;
            END IF;
            IF (run.source).relation IS NOT NULL THEN
                v_measured := measure_bundle(run, rules, c_group_condition, v_bundle, v_has_warned);
                v_bundle := v_measured.bundle;
                v_has_warned := v_measured.has_warned;
            END IF;
            IF v_bundle.customers < c_options.min_customers THEN
                -- Exclude the items that occur almost only with this rule, or each of their rules would scan the source again.
                v_excluded_items := v_excluded_items || ARRAY(
                    SELECT item FROM unnest(v_items) item
                    WHERE (run.source).relation IS NOT NULL
                      AND is_item_dominated_by_rule(c_options, run.source, rules, item, v_bundle.count, c_group_condition));
                CONTINUE;
            END IF;
            v_bundle.family := find_family(c_rules_sql, v_items, v_bundle.strength, v_bundle.lift, v_excluded_items);
            v_excluded_items := v_excluded_items || v_bundle.family;
            v_bundle.family_names := look_up_labels(c_items_table, v_bundle.family);
            v_bundle.name := array_to_string(v_bundle.family_names[: cardinality(v_bundle.antecedent)], ' + ') || get_arrow()
                || array_to_string(v_bundle.family_names[cardinality(v_bundle.antecedent) + 1 : cardinality(v_items)], ' + ')
                || CASE WHEN v_is_significant THEN '' ELSE ' (could be chance)' END;
            v_bundle.rank := v_bundle.rank + 1;
            RETURN NEXT v_bundle;
            IF v_bundle.rank = c_options.top_k THEN
                RETURN;
            END IF;
        END LOOP;
    END LOOP;
END $$;
