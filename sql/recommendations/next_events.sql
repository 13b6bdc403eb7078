-- Predicts the next event from transitions or sequential rules. A history is a JSON array of transactions, each an array of
-- items as strings, so that items of any type compare as text.

CREATE FUNCTION convert_to_strings(elements jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT to_jsonb(ARRAY(SELECT to_jsonb(ARRAY(SELECT jsonb_array_elements_text(element)))
                          FROM jsonb_array_elements(elements) element))
$$;

-- How many transactions of history follow the latest match of antecedent, or NULL if there is none. A contiguous antecedent
-- must be the end of the history.
CREATE FUNCTION measure_recency(antecedent jsonb, history jsonb, is_contiguous boolean) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_element_index integer := jsonb_array_length(antecedent) - 1;
    v_recency integer;
BEGIN
    FOR age IN 1 .. jsonb_array_length(history) LOOP
        IF history -> -age @> (antecedent -> v_element_index) THEN
            v_recency := coalesce(v_recency, age - 1);
            v_element_index := v_element_index - 1;
            EXIT WHEN v_element_index < 0;
        ELSIF is_contiguous THEN
            EXIT;
        END IF;
    END LOOP;
    RETURN CASE WHEN v_element_index < 0 THEN v_recency END;
END $$;

-- A query for a model as rules with one item: (group_values, antecedent, item, confidence, lift, item_label).
-- The antecedent of a start is [[null]], which is also the empty history.
CREATE FUNCTION build_next_event_rules_sql(model regclass, group_values text[]) RETURNS text
LANGUAGE sql AS $$
    SELECT render_sql(CASE get_model_kind(model)
        WHEN 'transitions' THEN $q$
            SELECT {{group_values}} AS group_values, jsonb_build_array(jsonb_build_array(to_jsonb(item) #>> '{}')) AS antecedent,
                   to_jsonb(next_item) #>> '{}' AS item, probability AS confidence, lift, {{label}}::text AS item_label
            FROM {{model_rows}} model WHERE next_item IS NOT NULL$q$
        ELSE $q$
            SELECT {{group_values}} AS group_values, convert_to_strings(antecedent) AS antecedent,
                   jsonb_array_elements_text(consequent -> 0) AS item, confidence, lift,
                   CASE WHEN jsonb_array_length(consequent -> 0) = 1 THEN {{label}} END::text AS item_label
            FROM {{model_rows}} model$q$ END, jsonb_build_object(
        'group_values', build_group_values_sql(find_model_group_columns(model)),
        'model_rows', build_group_rows_sql(model, group_values),
        'label', CASE WHEN 'next_item_label' = ANY (get_result_columns(model)) THEN 'next_item_label'
                      WHEN get_result_metadata(model) -> 'options' ? 'label'
                          THEN 'split_part(text, sqlmine_internal.get_arrow(), -1)'
                      ELSE 'NULL' END))
$$;

-- A query for the top-ranked distinct items after a history: those of the most recent antecedent, by confidence.
-- rules_sql is a FROM item with rows of build_next_event_rules_sql.
CREATE FUNCTION build_next_events_sql(model regclass, rules_sql text, history_sql text, per_basket integer) RETURNS text
LANGUAGE sql AS $$
    SELECT render_sql($q$
        SELECT item, row_number() OVER ()::integer AS rank, confidence, lift,
               ARRAY(SELECT jsonb_path_query(antecedent, '$[*][*] ? (@ != null)') #>> '{}') AS because, item_label
        FROM (SELECT * FROM (
                  SELECT DISTINCT ON (item) *
                  FROM (SELECT *, measure_recency(antecedent, {{history}}, {{is_contiguous}}) AS recency FROM {{rules}} rules
                        WHERE {{history}} @> antecedent OFFSET 0) matched
                  WHERE recency IS NOT NULL ORDER BY item, recency, confidence DESC, lift DESC, antecedent) distinct_items
              ORDER BY recency, confidence DESC, lift DESC, item LIMIT {{per_basket}}) top_items$q$, jsonb_build_object(
        'history', history_sql, 'rules', rules_sql, 'per_basket', per_basket,
        'is_contiguous', get_model_kind(model) = 'transitions'
                         OR get_result_metadata(model) @> '{"options": {"contiguous": true}}' IS TRUE))
$$;

-- An expression for the history of an array of items, one for each transaction.
CREATE FUNCTION build_history_sql(items_sql text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format($q$(SELECT coalesce(jsonb_agg(jsonb_build_array(to_jsonb(event) #>> '{}')), '[[null]]')
                      FROM unnest(%s) event)$q$, items_sql)
$$;

-- Each transaction but a sequence's first is a trial: a hit if it has one of the recommendations for the 20 before it. Rules
-- are tested on a sample of 2,000 trials. The baseline is the most frequent next events of the test data itself.
CREATE FUNCTION evaluate_next_events(options options, source source_description) RETURNS SETOF evaluation
LANGUAGE plpgsql SET enable_mergejoin = off AS $$
DECLARE
    c_is_transitions constant boolean := get_model_kind(options.model) = 'transitions';
    c_key_columns constant source_column[] := list_key_columns(source);
BEGIN
    PERFORM create_temporary_table('next_event_trials', render_sql($q$AS
        SELECT {{group_values}} AS group_values, items, jsonb_agg(items) OVER (
                   PARTITION BY {{key_names}}, session_number ORDER BY ticks ROWS BETWEEN {{length}} PRECEDING AND 1 PRECEDING
               ) AS history, hashtext(ROW({{key_names}}, ticks)::text) AS hash
        FROM (SELECT *, count(*) FILTER (WHERE starts_session) OVER by_time AS session_number
              FROM (SELECT {{key_names}}, ticks, jsonb_agg(DISTINCT to_jsonb(item) #>> '{}') AS items,
                           {{starts_session}} AS starts_session
                    FROM (SELECT *, {{ticks}} AS ticks FROM {{source_rows}}) events WHERE {{is_included}}
                    GROUP BY {{key_names}}, ticks WINDOW by_time AS (PARTITION BY {{key_names}} ORDER BY ticks)) transactions
              WINDOW by_time AS (PARTITION BY {{key_names}} ORDER BY ticks)) sessions
        WHERE {{group_condition}}$q$, jsonb_build_object(
        'group_values', build_group_values_sql(source.group_by, 'g{{index}}'),
        'key_names', render_columns(c_key_columns, '{{name}}', ', '), 'length', CASE WHEN c_is_transitions THEN 1 ELSE 20 END,
        'starts_session', build_session_start_sql(source, 'ticks'), 'ticks', build_ticks_sql(source.event_time),
        'is_included', concat('item IS NOT NULL AND event_time IS NOT NULL AND NOT ', build_null_basket_condition(source),
                              ' AND NOT ARRAY[item] <@ ' || build_item_array_sql(source, options.exclude)),
        'source_rows', read_as_caller(build_source_rows_sql(source),
                                      render_columns(list_source_row_columns(source), '{{name}} {{type}}', ', ')),
        'group_condition', build_group_condition(c_key_columns[cardinality(source.basket) + 1 :], options.group_values))));
    RETURN QUERY EXECUTE render_sql($q$
        WITH trials AS MATERIALIZED (
            SELECT * FROM pg_temp.sqlmine_next_event_trials WHERE history IS NOT NULL ORDER BY hash LIMIT {{max_count:literal}}
        ), model_rules AS MATERIALIZED (
            {{model_rules}}
        ), histories AS MATERIALIZED (
            SELECT group_values, history, ARRAY(SELECT item FROM ({{next_events}}) next_events) AS predicted_items
            FROM (SELECT DISTINCT group_values, history FROM trials) h
        ), baselines AS (
            SELECT group_values, (array_agg(item ORDER BY count DESC, item))[: {{per_basket}}] AS baseline_items
            FROM (SELECT group_values, item, count(*) FROM trials, jsonb_array_elements_text(items) item GROUP BY 1, 2) counts
            GROUP BY group_values
        ), predictions AS MATERIALIZED (
            SELECT method, listed_items, items ?| listed_items AS is_hit,
                   items ?| ARRAY(SELECT unnest(listed_items) EXCEPT SELECT unnest(baseline_items)) AS is_novel_hit
            FROM trials JOIN histories USING (group_values, history) JOIN baselines USING (group_values),
                 LATERAL (VALUES ('model', predicted_items), ('most frequent next event', baseline_items))
                     m (method, listed_items)
        )
        SELECT method, count(*), avg(is_hit::integer)::float8, avg((listed_items <> '{}')::integer)::float8,
               (SELECT count(DISTINCT item) FROM predictions, unnest(listed_items) item WHERE method = p.method),
               avg(is_novel_hit::integer)::float8, NULL::float8
        FROM predictions p GROUP BY method ORDER BY method <> 'model'$q$, jsonb_build_object(
        'max_count', CASE WHEN NOT c_is_transitions THEN 2000 END, 'per_basket', options.per_basket,
        'model_rules', build_next_event_rules_sql(options.model, options.group_values),
        'next_events', build_next_events_sql(options.model, '(SELECT * FROM model_rules WHERE group_values = h.group_values)',
                                             'h.history', options.per_basket)));
    IF NOT FOUND THEN
        PERFORM raise_error('invalid source', format('source %s has no sequence of two or more transactions', options.source),
                            'Specify a source with longer sequences, or check group_values.');
    END IF;
END $$;
