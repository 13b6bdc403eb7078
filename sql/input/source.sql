-- Resolves and validates the source columns that the options name.

-- Fills run.source, and parses the options that list items.
CREATE FUNCTION find_basket_columns(run run) RETURNS run
LANGUAGE plpgsql AS $$
BEGIN
    run.source := find_measure_columns(run.options, find_source_columns(run.options));
    run.options := apply_target_option(run.options);
    run := read_taxonomy(run);
    run.options := parse_item_options(run.options, run.source);
    RETURN run;
END $$;

CREATE FUNCTION require_relation(source regclass) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_error('invalid source', format('%s is not a table or a view', source),
                       'Set source to a table, a view or a foreign table.')
    WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = source AND relkind IN ('r', 'p', 'v', 'm', 'f'))
$$;

CREATE FUNCTION find_source_columns(options options) RETURNS source_description
LANGUAGE plpgsql AS $$
DECLARE
    v_source source_description;
BEGIN
    PERFORM require_relation(options.source);
    v_source.relation := resolve_source_relation(options.source);
    IF is_dry_run() THEN
        PERFORM create_work_view('no_rows_' || options.source::oid, omit_rows_in_dry_run('TABLE ' || v_source.relation));
        v_source.relation := get_work_table('no_rows_' || options.source::oid);
    END IF;
    v_source.basket := find_key_columns(v_source.relation, 'basket', options.basket);
    v_source.group_by := find_key_columns(v_source.relation, 'group_by', options.group_by);
    v_source.item := find_key_column(v_source.relation, options.item, allow_array => true);
    PERFORM require_option(options.basket IS NOT NULL OR (v_source.item).is_array, 'basket', options.basket,
                           'the column that identifies a row''s basket, unless item is an array column');
    PERFORM require_option(NOT EXISTS (SELECT FROM unnest(v_source.basket || v_source.group_by) c WHERE c.name = options.item),
                           'item', options.item, 'a column that is not in basket or group_by');
    PERFORM require_option(
        c.name <> ALL ('{item,label,items,size,count,support,antecedent,consequent,confidence,lift,leverage,'
                       'conviction,antecedent_count,consequent_count,jaccard,cosine,kulczynski,imbalance,certainty,'
                       'zhang,odds_ratio,phi,chi_squared,p_value,items_labels,antecedent_labels,consequent_labels}'::text[])
            AND (options.value IS NULL OR c.name <> 'value') AND (options.customer IS NULL OR c.name <> 'customer_count')
            AND (options.label IS NULL OR c.name <> ALL ('{antecedent_label, consequent_label}'::text[])),
        'group_by', c.name, 'a column whose name differs from all result column names; rename it in a view')
    FROM unnest(v_source.group_by) c;
    IF options.label_source IS NOT NULL THEN
        v_source.label_query := build_label_source_sql(options);
    ELSIF options.label IS NOT NULL THEN
        v_source.label := find_column(v_source.relation, options.label);
        PERFORM require_option(NOT (v_source.item).is_array, 'label', options.label, 'omitted when item is an array column');
    END IF;
    RETURN v_source;
END $$;

-- The expression for the source's item column, before any cast to the run's item type.
CREATE FUNCTION build_item_sql(item source_column) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN item.number_type IS NULL THEN quote_ident(item.name)
                ELSE format('sqlmine_internal.normalize_number(%I::text%s, %L)',
                            item.name, CASE WHEN item.is_array THEN '[]' END, item.number_type) END
$$;

-- A non-negative hash that determines a basket's task and partition. With periods, the baskets of one period have at most
-- period_fragment_count distinct hashes.
CREATE FUNCTION build_basket_hash_sql(source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN source.period_fragment_count IS NULL THEN id_hash_sql
                ELSE format('(hashint8(g1 # coalesce(%s, 0) %% %s) & 2147483647)', id_hash_sql, source.period_fragment_count) END
    FROM coalesce(source.hashed_column_count, cardinality(source.basket)) column_count,
         format('(%s & 2147483647)', coalesce(
             CASE column_count WHEN 1 THEN find_hash_function(source.basket[1], 1) || '(b1)' END,
             format('hash_record(ROW(%s))', render_columns(source.basket[: column_count], 'b{{index}}', ', ')))) id_hash_sql
$$;
