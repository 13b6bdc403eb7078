-- The public recommendation routines. A new parameter or column goes last.

CREATE OR REPLACE FUNCTION sqlmine.bundles(
    rules regclass, top_k integer DEFAULT NULL, value text DEFAULT NULL, customer text DEFAULT NULL,
    min_customers bigint DEFAULT NULL, source regclass DEFAULT NULL, basket text DEFAULT NULL, item text DEFAULT NULL,
    rank_by text DEFAULT NULL, group_values text[] DEFAULT NULL)
RETURNS TABLE (rank integer, name text, family text[], family_names text[], antecedent text[], consequent text[],
               count bigint, confidence float8, lift float8, strength float8, revenue numeric, customers bigint, groups text[])
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT * FROM sqlmine_internal.find_bundles(rules, pg_catalog.jsonb_build_object(
        'top_k', top_k, 'value', value, 'customer', customer, 'min_customers', min_customers,
        'source', source::pg_catalog.oid, 'basket', basket, 'item', item, 'rank_by', rank_by, 'group_values', group_values));
END $$;
CALL comment_on_routine('bundles', 'One row for each family of products in a table of rules, strongest first.');

CREATE OR REPLACE FUNCTION sqlmine.recommend(
    model regclass, basket anycompatiblearray, per_basket integer DEFAULT NULL, group_values text[] DEFAULT NULL)
RETURNS TABLE (item anycompatible, rank integer, confidence float8, lift float8, because anycompatiblearray, item_label text)
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
    v_item_type regtype := (SELECT typelem FROM pg_type WHERE oid = pg_typeof(basket));
BEGIN
    PERFORM require_option(per_basket >= 1, 'per_basket', per_basket, '1 or more'), require_single_group(model, group_values);
    RETURN QUERY EXECUTE render_sql(
        'SELECT item::{{item_type}}, rank, confidence, lift, because::{{item_type}}[], item_label '
        'FROM ({{query}}) recommendations',
        jsonb_build_object('item_type', format_type(v_item_type, -1), 'query', CASE
            WHEN is_sequence_model(model) THEN build_next_events_sql(
                model, format('(%s)', build_next_event_rules_sql(model, group_values)), build_history_sql('$1'),
                coalesce(per_basket, 5))
            ELSE build_labeled_recommendations_sql(model, group_values, v_item_type, coalesce(per_basket, 5)) END))
    USING basket;
    IF NOT FOUND THEN
        PERFORM warn_of_unknown_group(model, group_values);
    END IF;
END $$;
CALL comment_on_routine('recommend',
    'The top-ranked items that a basket does not contain, from rules or related items; or the next events after a history.');

CREATE OR REPLACE PROCEDURE sqlmine.index_rules(rules regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
BEGIN
    PERFORM require_option(get_model_kind(rules) = 'rules', 'rules', rules,
                           'a table of rules; a table of related items is already indexed');
    IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = rules AND pg_get_expr(indexprs, indrelid) = 'antecedent[:2]') THEN
        PERFORM execute_ddl(format('CREATE INDEX ON %s ((antecedent[:2]))', rules));
    END IF;
    EXECUTE format('ANALYZE %s', rules);
END $$;
CALL comment_on_routine('index_rules',
    'Indexes a table of rules, so that sqlmine.recommend reads only the rules that may apply.');

CREATE OR REPLACE FUNCTION sqlmine.evaluate(
    model regclass, source regclass DEFAULT NULL, basket text DEFAULT NULL, item text DEFAULT NULL,
    per_basket integer DEFAULT NULL, ordered_by text DEFAULT NULL, holdout_fraction float8 DEFAULT NULL,
    group_values text[] DEFAULT NULL, sequence text DEFAULT NULL)
RETURNS TABLE (method text, trials bigint, hit_rate float8, coverage float8, items_suggested bigint, novel_hit_rate float8,
               basket_hit_rate float8)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT * FROM sqlmine_internal.evaluate_model(pg_catalog.jsonb_build_object(
        'model', model::pg_catalog.oid, 'source', source::pg_catalog.oid, 'basket', basket, 'item', item,
        'per_basket', per_basket, 'ordered_by', ordered_by, 'holdout_fraction', holdout_fraction, 'group_values', group_values,
        'sequence', sequence));
END $$;
CALL comment_on_routine('evaluate',
    'The hit rate of a model''s recommendations on test baskets, compared with recommending the most frequent items.');
