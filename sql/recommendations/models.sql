-- Validation and query builders for the routines that read a stored model.

-- Returns 'rules', 'related', 'sequential' or 'transitions', and raises an error for any other table.
CREATE FUNCTION get_model_kind(model regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_columns constant text[] := get_result_columns(model);
    c_rule_columns constant text[] := c_columns[array_position(c_columns, 'antecedent') :];
BEGIN
    PERFORM raise_error('unusable result', format('%s contains negative rules', model),
                        'Specify a table that mine_rules created.')
    WHERE c_rule_columns @> '{absence}';
    PERFORM raise_error('unusable result',
                        coalesce(model || ' contains neither rules nor related items', 'the table of rules does not exist'),
                        CASE WHEN model IS NULL THEN 'Specify the output of a run of mine_rules: shop, and not shop_rules.'
                             ELSE 'Specify a table of rules, such as shop_rules. recommend and evaluate also take related '
                                  'items or transitions.' END)
    WHERE c_rule_columns IS NULL AND NOT c_columns @> '{related, is_fallback}' AND NOT c_columns @> '{next_item, probability}';
    RETURN CASE WHEN c_rule_columns @> '{text}' THEN 'sequential' WHEN c_rule_columns IS NOT NULL THEN 'rules'
                WHEN c_columns @> '{is_fallback}' THEN 'related' ELSE 'transitions' END;
END $$;

CREATE FUNCTION is_sequence_model(model regclass) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT get_model_kind(model) IN ('sequential', 'transitions')
$$;

CREATE FUNCTION require_basket_model(model regclass, kinds text[]) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_error('unusable result', format('%s contains sequential rules or transitions', model),
                       'Specify a table that mine_rules created. For the next event, call recommend with a '
                       'history (--items for each event).')
    WHERE is_sequence_model(model);
    SELECT require_option(get_model_kind(model) = ANY (kinds), 'rules', model, 'a table of rules, such as shop_rules');
$$;

-- Defaults the options source, basket and item to those of the run that mined rules, and resolves the source's columns.
CREATE FUNCTION resolve_mined_source(run run, rules regclass) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    v_options options := run.options;
    v_mining_options jsonb := get_result_options(rules);
BEGIN
    PERFORM require_option(v_mining_options -> 'taxonomy_name' IS NULL, 'rules', rules,
                           'mined with no taxonomy, to be matched to the source''s baskets');
    PERFORM require_basket_model(rules, '{rules}');
    v_options.source := coalesce(v_options.source, (v_mining_options ->> 'source')::oid);
    IF v_options.routine = 'bundles' THEN
        -- The columns of value and customer are not prepared.
        v_options.source := find_original_source(v_options.source);
    END IF;
    v_options.basket := coalesce(v_options.basket, v_mining_options ->> 'basket');
    v_options.item := coalesce(v_options.item, v_mining_options ->> 'item');
    v_options.max_basket_size := (v_mining_options -> 'max_basket_size')::integer;
    PERFORM require_option(v_options.source IS NOT NULL, 'source', v_options.source,
        CASE WHEN v_mining_options ? 'item'
             THEN format('specified, because the rules were mined from a file, a query, a where condition or a dropped table. '
                         'Repeat those, as in `sqlmine %s FILE --where CONDITION`',
                         CASE v_options.routine WHEN 'bundles' THEN 'bundles RULES' ELSE 'baskets OUTPUT' END)
             ELSE format('specified, with basket and item, because %s has no mining metadata', rules) END);
    PERFORM require_option(v_options.basket IS NOT NULL AND v_options.item IS NOT NULL, 'basket and item', NULL::text,
                           'specified, to identify the source''s baskets');
    run.options := v_options;
    run.source := find_source_columns(run.options);
    RETURN run;
END $$;

-- Returns a query with one row (b1, b2, ..., aggregates) per basket that contains all of required_items. aggregates may refer to
-- "item" and extra_columns, and receive at least the rows of scanned_items.
CREATE FUNCTION build_containing_baskets_sql(options options, source source_description, required_items text[],
                                             scanned_items text[], extra_columns text, aggregates text,
                                             group_condition text DEFAULT 'true') RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT {{basket_columns}}, {{aggregates}} FROM ({{source_rows}} WHERE {{group_condition}}) source_rows
        WHERE {{basket_filter}} AND {{item_filter}}
        GROUP BY {{basket_columns}}
        HAVING count(DISTINCT item) FILTER (WHERE ARRAY[item] <@ {{required_items}}) = {{required_count}} {{size_filter}}$q$,
        jsonb_build_object(
            'basket_columns', render_columns(source.basket, 'b{{index}}', ', '),
            'aggregates', aggregates, 'group_condition', group_condition,
            'source_rows', build_source_rows_sql(source, extra_columns),
            'basket_filter', render_columns(source.basket, 'b{{index}} IS NOT NULL', ' AND '),
            'item_filter', CASE WHEN options.max_basket_size IS NULL
                                THEN 'ARRAY[item] <@ ' || build_item_array_sql(source, scanned_items) ELSE 'true' END,
            'required_items', build_item_array_sql(source, required_items),
            'required_count', (SELECT count(DISTINCT item) FROM unnest(required_items) item),
            'size_filter', 'AND count(DISTINCT item) <= ' || options.max_basket_size))
$$;

-- Returns a query with the key columns and the items of each basket.
CREATE FUNCTION build_basket_arrays_sql(source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT {{key_columns}}, array_remove(array_agg(DISTINCT item), NULL) {{collation}} AS items
        FROM ({{source_rows}}) source_rows WHERE {{basket_filter}} GROUP BY {{key_columns}}$q$, jsonb_build_object(
        'key_columns', render_columns(list_key_columns(source), '{{name}}', ', '),
        'collation', (source.item).declared_collation,
        'source_rows', build_source_rows_sql(source),
        'basket_filter', render_columns(source.basket, 'b{{index}} IS NOT NULL', ' AND ')))
$$;

-- Returns a FROM item for query, which selects the key columns and then the column that value_column_definition declares.
CREATE FUNCTION build_basket_scan_sql(source source_description, query text, value_column_definition text) RETURNS text
LANGUAGE sql AS $$
    SELECT read_as_caller(
        format('SELECT %s basket_value FROM (%s) baskets (%s basket_value)',
               render_columns(list_key_columns(source), '{{name}}::{{type}}, '), query,
               render_columns(list_key_columns(source), '{{name}}, ')),
        render_columns(list_key_columns(source), '{{name}} {{type}}, ') || value_column_definition)
$$;

-- The mining options of rules without metadata are unknown, so rule_count must equal source_count.
CREATE FUNCTION require_reproducible_count(rules regclass, items text[], rule_count bigint, source_count bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF rule_count <> source_count AND (get_result_options(rules) ? 'item') IS NOT TRUE THEN
        PERFORM raise_error('unusable result',
                            format('%s has no mining metadata, and counts %s baskets with %s where the source has %s',
                                   rules, format_count(rule_count), format_name_list(items), format_count(source_count)),
                            'Use the table that mine_rules wrote, or specify a source with exactly the baskets that were mined.');
    END IF;
END $$;

-- A query for the (item, label) rows of a model, or NULL if it has no labels.
CREATE FUNCTION build_model_labels_sql(model regclass) RETURNS text
LANGUAGE sql AS $$
    SELECT CASE WHEN 'item_label' = ANY (get_result_columns(model))
                THEN format('SELECT DISTINCT item, item_label AS label FROM %s WHERE rank = 1', model)
                WHEN get_result_metadata(model) -> 'options' ? 'label'
                THEN 'SELECT DISTINCT item, label FROM ' || find_sibling_table(model, 'items') END
$$;
