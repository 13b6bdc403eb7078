-- Builds the query that recommends items for one basket.

-- One row for each item of each rule's consequent. The lift of a multi-item consequent is not that of its items.
CREATE FUNCTION build_rule_candidates_sql(model_rows_sql text, extra_columns text DEFAULT '') RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('SELECT unnest(consequent) AS item, confidence, CASE cardinality(consequent) WHEN 1 THEN lift END AS lift, '
                  'confidence AS score, 0 AS stored_rank, antecedent AS because %s FROM %s model', extra_columns, model_rows_sql)
$$;

-- Returns a query for the top-ranked distinct items that a basket does not contain, each with the rule or pair that produced it.
-- basket_sql is an expression for an array of the model's item type, and model_rows_sql a FROM item with one group's rows.
CREATE FUNCTION build_recommendations_sql(model regclass, model_rows_sql text, basket_sql text, per_basket integer) RETURNS text
LANGUAGE sql AS $$
    SELECT format($q$
        SELECT item, row_number() OVER ()::integer AS rank, confidence, lift, because
        FROM (SELECT * FROM (SELECT DISTINCT ON (item) * FROM (%s) candidates
                             WHERE ARRAY[item] NOT IN (SELECT ARRAY[basket_item] FROM unnest(%s) basket_item)
                             ORDER BY item, score DESC NULLS LAST, stored_rank, lift DESC NULLS LAST, cardinality(because),
                                      because) distinct_candidates
              ORDER BY score DESC NULLS LAST, stored_rank, lift DESC NULLS LAST, item LIMIT %s) top_candidates$q$,
        render_sql(CASE get_model_kind(model)
            -- The first branch can use the index of index_rules, but enumerates all pairs, so a large basket scans the model.
            WHEN 'rules' THEN $q$
                {{rule_candidates}}
                WHERE cardinality({{basket}}) <= 100 AND antecedent <@ {{basket}}
                  AND antecedent[:2] IN (SELECT ARRAY[item_a] FROM unnest({{basket}}) item_a
                                         UNION ALL
                                         SELECT ARRAY[item_a, item_b] FROM unnest({{basket}}) item_a, unnest({{basket}}) item_b)
                UNION ALL
                {{rule_candidates}} WHERE cardinality({{basket}}) > 100 AND antecedent <@ {{basket}}$q$
            -- The running minimum preserves the stored order where rounding would break a tie differently.
            ELSE $q$
                SELECT related AS item, confidence, lift, rank AS stored_rank,
                       CASE WHEN NOT is_fallback THEN min({{score}}) OVER (PARTITION BY item ORDER BY rank) END AS score,
                       CASE WHEN NOT is_fallback THEN ARRAY[item] END AS because
                FROM {{model}} model WHERE item OPERATOR({{operator_schema}}.=) ANY ({{basket}})$q$ END, jsonb_build_object(
            'model', model_rows_sql,
            'rule_candidates', build_rule_candidates_sql(model_rows_sql),
            'basket', basket_sql,
            -- The equality operator of an extension's type, such as citext, is outside the pinned search_path.
            'operator_schema', coalesce((SELECT min(oprnamespace)::regnamespace::text
                                         FROM pg_operator, get_base_type((find_model_item_column(model)).type) type
                                         WHERE oprname = '=' AND oprleft = type AND oprright = type), 'pg_catalog'),
            -- count * lift is proportional to the squared cosine. Without metadata only the stored rank is known.
            'score', CASE CASE WHEN 'is_borrowed' = ANY (get_result_columns(model)) THEN 'score'
                               ELSE get_result_metadata(model) #>> '{options, rank_by}' END
                WHEN 'score' THEN 'score' WHEN 'confidence' THEN 'confidence' WHEN 'lift' THEN 'lift'
                WHEN 'cosine' THEN 'count * lift'
                WHEN 'strength' THEN 'sqlmine_internal.compute_signed_strength(count, lift)' ELSE '0' END)),
        basket_sql, per_basket)
$$;

CREATE FUNCTION find_model_item_column(model regclass) RETURNS source_column
LANGUAGE sql AS $$
    SELECT find_column(model, CASE get_model_kind(model) WHEN 'rules' THEN 'antecedent' ELSE 'item' END)
$$;

-- Casts basket_sql to an array of the model's item type. Only lossless casts are allowed: 1.4 must not match item 1.
CREATE FUNCTION build_model_items_cast(model regclass, basket_sql text, basket_type regtype) RETURNS text
LANGUAGE sql AS $$
    SELECT require_option(
        get_base_type(item.type) = get_base_type(basket_type) OR get_base_type(basket_type) IN ('text', 'varchar')
            OR ARRAY[get_base_type(item.type), get_base_type(basket_type)] <@ '{smallint, integer, bigint}'::regtype[]
            OR (item.type = 'text'::regtype AND basket_sql <> '$1'),
        'the basket''s items', format('of type %s', basket_type), format('text, or of the model''s type, %s', item.type))
    FROM find_model_item_column(model) item;
    SELECT format('(%s::%s[] %s)', basket_sql, item.type_sql, item.declared_collation) FROM find_model_item_column(model) item
$$;

-- Returns a query with one row (b1, b2, ..., g1, g2, ..., group_values, items) per basket of source. The items have the model's
-- type.
CREATE FUNCTION build_model_baskets_sql(model regclass, source source_description) RETURNS text
LANGUAGE sql AS $$
    SELECT format('SELECT %s %s AS group_values, %s AS items FROM %s', render_columns(list_key_columns(source), '{{name}}, '),
                  build_group_values_sql(source.group_by, 'g{{index}}'),
                  build_model_items_cast(model, 'source_rows.items', (source.item).type),
                  build_basket_scan_sql(source, build_basket_arrays_sql(source), format('items %s[]', (source.item).type_sql)))
$$;

-- Adds item_label to the recommendations for the basket $1, whose items have the type item_type.
CREATE FUNCTION build_labeled_recommendations_sql(model regclass, group_values text[], item_type regtype, per_basket integer)
RETURNS text LANGUAGE sql AS $$
    SELECT format('SELECT *, %s AS item_label FROM (%s) r',
                  coalesce('(SELECT min(label) FROM (' || build_model_labels_sql(model) || ') l WHERE l.item = r.item)',
                           'NULL::text'),
                  build_recommendations_sql(model, build_group_rows_sql(model, group_values),
                                            build_model_items_cast(model, '$1', item_type), per_basket))
$$;
