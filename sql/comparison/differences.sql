-- compare: mines two datasets as groups, counts the itemsets of either dataset in both, and tests each difference in support.

CREATE FUNCTION require_two_datasets(options options) RETURNS void
LANGUAGE sql AS $$
    SELECT require_options('{source, item}', serialize_options(options)) WHERE options.runs IS NULL;
    SELECT require_options('{sequence, ordered_by}', serialize_options(options))
    WHERE num_nonnulls(options.sequence, options.ordered_by, options.min_gap, options.max_gap, options.window_size,
                       options.max_span, options.contiguous) > 0;
    SELECT require_option(
        num_nonnulls(options.groups, options.other_source, options.runs) = 1
            AND (options.groups IS NULL) = (options.group_by IS NULL)
            AND (SELECT count(DISTINCT ARRAY[dataset]) FROM unnest(coalesce(options.groups, options.runs, '{1,2}')) dataset) = 2
            AND cardinality(coalesce(options.groups, options.runs, '{1,2}')) = 2,
        'the two datasets',
        format('specified by group_by => %L, groups => %L, other_source => %L, runs => %L',
               options.group_by, options.groups, options.other_source, options.runs),
        'specified by group_by with two different groups, such as ''{north,south}''; by source with other_source; '
        'or by two different runs');
$$;

-- Copies the sources and the mining options of the two outputs in options.runs.
CREATE FUNCTION resolve_compared_runs(options options, caller_schemas text[]) RETURNS options
LANGUAGE plpgsql AS $$
DECLARE
    v_run_options options;
    v_sources regclass[];
    v_output_name text;
    v_stored_options jsonb;
    v_first_options options;
BEGIN
    FOREACH v_output_name IN ARRAY options.runs LOOP
        v_stored_options := get_result_options(
            find_relation(get_result_table_name(resolve_output(v_output_name, caller_schemas), 'itemsets')));
        v_run_options := jsonb_populate_record(NULL::options, v_stored_options);
        PERFORM require_option(
            v_run_options.source IS NOT NULL AND v_run_options.group_by IS NULL AND NOT v_stored_options ? 'taxonomy_name',
            'runs', v_output_name,
            'outputs of runs without group_by or taxonomy, whose source tables still exist; '
            'otherwise, set source and other_source');
        IF v_stored_options -> 'withheld' ? 'exclude' THEN
            PERFORM require_option(
                options.exclude IS NOT NULL, 'exclude', options.exclude,
                format('specified, because %s was mined with exclude and your run log does not contain that run', v_output_name));
            v_run_options.exclude := options.exclude;
        END IF;
        v_first_options := CASE WHEN v_sources IS NULL THEN v_run_options ELSE v_first_options END;
        PERFORM require_option(
            (v_run_options.basket, v_run_options.item, v_run_options.exclude, v_run_options.max_basket_size)
                IS NOT DISTINCT FROM
                (v_first_options.basket, v_first_options.item, v_first_options.exclude, v_first_options.max_basket_size),
            'runs', options.runs,
            'identical in basket, item, exclude and max_basket_size; otherwise, compare views of their sources');
        v_sources := v_sources || v_run_options.source;
        options.basket := coalesce(options.basket, v_run_options.basket);
        options.item := coalesce(options.item, v_run_options.item);
        IF options.label IS NULL THEN
            options.label := v_run_options.label;
            options.label_source := v_run_options.label_source;
            options.label_key := v_run_options.label_key;
        END IF;
        options.exclude := coalesce(options.exclude, v_run_options.exclude);
        options.max_size := coalesce(options.max_size, v_run_options.max_size);
        options.max_basket_size := coalesce(options.max_basket_size, v_run_options.max_basket_size);
        IF options.min_support IS NULL AND options.min_count IS NULL THEN
            options.min_support := v_run_options.min_support;
            options.min_count := v_run_options.min_count;
        END IF;
    END LOOP;
    options.source := v_sources[1];
    options.other_source := v_sources[2];
    RETURN options;
END $$;

-- Replaces the source with a view of both datasets, and sets group_by to the view's dataset index, which is 1 or 2.
-- That column's name must not collide with a source column.
CREATE FUNCTION combine_datasets(run run) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    c_index_column constant text := 'sqlmine dataset index';
    v_options options := run.options;
    v_columns text;
    v_dataset_index_sql text;
    c_customer_column constant text := 'sqlmine customer key';
    c_other_relation constant regclass := resolve_source_relation(v_options.other_source);
BEGIN
    run.source := CASE WHEN v_options.sequence IS NULL THEN find_source_columns(run.options)
                       ELSE (find_sequence_columns(run)).source END;
    v_columns := (SELECT string_agg(DISTINCT quote_ident(name), ', ')
                  FROM unnest((run.source).basket || (run.source).item || (run.source).label || (run.source).event_time));
    IF v_options.sequence IS NULL THEN
        v_options.customer := choose_customer_column(v_options, run.source, c_other_relation);
    END IF;
    IF v_options.customer IS NOT NULL THEN
        PERFORM find_key_columns(c_other_relation, 'customer', v_options.customer) WHERE c_other_relation IS NOT NULL;
        v_columns := format('%s, %s AS %I', v_columns, build_customer_hash_sql((run.source).relation, v_options.customer),
                            c_customer_column);
    END IF;
    PERFORM log_options(v_options);
    IF v_options.other_source IS NOT NULL THEN
        PERFORM require_option((column_b.is_array, type_a.typcategory) = (column_a.is_array, type_b.typcategory),
                               'other_source', v_options.other_source,
                               format('a table whose column "%s" has the same type as in source', column_a.name))
        FROM (SELECT * FROM unnest((run.source).basket || (run.source).item || (run.source).label || (run.source).event_time)
              WHERE name IS NOT NULL OFFSET 0) column_a,
             find_column(c_other_relation, column_a.name) column_b, pg_type type_a, pg_type type_b
        WHERE type_a.oid = column_a.type AND type_b.oid = column_b.type;
        PERFORM create_work_view('datasets', render_sql($q$
            SELECT 1 AS {{index_column:identifier}}, {{columns}} FROM {{source}}
            UNION ALL SELECT 2, {{columns}} FROM {{other_source}}$q$, jsonb_build_object(
            'index_column', c_index_column, 'columns', v_columns,
            'source', (run.source).relation, 'other_source', c_other_relation)));
    ELSE
        PERFORM require_option(cardinality((run.source).group_by) = 1, 'group_by', v_options.group_by, 'one column');
        PERFORM require_castable('groups', v_options.groups, (run.source).group_by[1]);
        v_dataset_index_sql := format('array_position(%L::%s[], %I)',
                                      v_options.groups, (run.source).group_by[1].type_sql, (run.source).group_by[1].name);
        PERFORM create_work_view('datasets', render_sql($q$
            SELECT {{dataset_index}} AS {{index_column:identifier}}, {{columns}} FROM {{source}}
            WHERE {{dataset_index}} IS NOT NULL$q$, jsonb_build_object(
            'dataset_index', v_dataset_index_sql, 'index_column', c_index_column, 'columns', v_columns,
            'source', (run.source).relation)));
    END IF;
    v_options.source := to_regclass('pg_temp.sqlmine_datasets');
    v_options.group_by := c_index_column;
    run.options := v_options;
    IF v_options.sequence IS NOT NULL THEN
        RETURN find_sequence_columns(run);
    END IF;
    run.source := find_source_columns(run.options);
    run.source.customer_key_sql := CASE WHEN v_options.customer IS NOT NULL THEN quote_ident(c_customer_column) END;
    RETURN run;
END $$;

-- Assigns one dictionary to both groups, and fills pg_temp.sqlmine_frequent_itemsets with the union of their itemsets, counted
-- in each group.
CREATE FUNCTION count_in_both_datasets(run run) RETURNS void
LANGUAGE plpgsql SET enable_mergejoin = off AS $$
BEGIN
    PERFORM share_dictionary();
    PERFORM set_representation(bool_and(is_dense) IS TRUE) FROM pg_temp.sqlmine_groups;
    PERFORM create_temporary_table('compared_itemsets', format($q$AS
        WITH dictionary AS (
            SELECT group_id, unnest(items) AS item, generate_subscripts(items, 1) AS item_id FROM pg_temp.sqlmine_groups
        ), encoded_itemsets AS (
            SELECT DISTINCT d.group_id, array_agg(d.item_id ORDER BY d.item_id) AS item_ids
            FROM (SELECT key, unnest(items) %s AS item FROM pg_temp.sqlmine_itemsets) i
            JOIN dictionary d ON ARRAY[d.item] = ARRAY[i.item]
            GROUP BY d.group_id, i.key
        )
        SELECT e.group_id, e.item_ids, coalesce(i.count, 0) AS count FROM encoded_itemsets e
        LEFT JOIN dictionary d ON (d.group_id, ARRAY[d.item_id]) = (e.group_id, e.item_ids)
        LEFT JOIN pg_temp.sqlmine_items i ON i.group_id = d.group_id AND ARRAY[i.item] = ARRAY[d.item]$q$,
        ((run.source).item).fast_collation));
    PERFORM load_candidates(run.plan, 'SELECT group_id, trim_array(item_ids, 1), array_agg(item_ids[cardinality(item_ids)]) '
                                      'FROM pg_temp.sqlmine_compared_itemsets WHERE cardinality(item_ids) > 1 GROUP BY 1, 2');
    PERFORM encode_partitions(run);
    UPDATE pg_temp.sqlmine_compared_itemsets i SET count = totals.count
    FROM sum_candidate_counts(run.plan, only_frequent => false) totals
    WHERE (totals.group_id, totals.item_ids) = (i.group_id, i.item_ids);
    PERFORM load_frequent_itemsets('TABLE pg_temp.sqlmine_compared_itemsets');
END $$;

-- A query with one row per itemset, and its counts in both datasets.
CREATE FUNCTION build_paired_counts_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN $q$
    WITH dataset_itemsets AS (SELECT g.g1, i.* FROM pg_temp.sqlmine_itemsets i JOIN pg_temp.sqlmine_groups g USING (group_id))
    SELECT a.item_ids, a.items, a.count AS count_a, b.count AS count_b, a.basket_count AS basket_count_a,
           b.basket_count AS basket_count_b
    FROM dataset_itemsets a JOIN dataset_itemsets b ON b.item_ids = a.item_ids AND a.g1 = 1 AND b.g1 = 2$q$;

-- With customers, the counts are divided by the design effect. Itemsets overlap, so their tests are dependent, and
-- the correction is that of Benjamini and Yekutieli (2001), which is valid under arbitrary dependence.
CREATE FUNCTION build_differences_sql(options options, source source_description, test_count bigint, paired_counts_sql text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        WITH tests AS (
            SELECT itemset_counts.*, count_a / basket_count_a::float8 AS support_a,
                   count_b / basket_count_b::float8 AS support_b,
                   greatest(compute_two_sided_p_value(count_a, basket_count_a, count_b, basket_count_b), {{clustered_p_value}})
                       AS p_value
            FROM ({{paired_counts}}) itemset_counts {{design_effect_join}}
        ), ranked_tests AS (
            SELECT *, row_number() OVER (ORDER BY p_value, abs(support_a - support_b) DESC, {{pattern_columns}})::integer AS rank
            FROM tests
        ), corrected_tests AS (
            SELECT *, least(1, min(p_value * {{test_count}} * {{harmonic_number}} / rank) OVER (ORDER BY rank DESC)) AS q_value
            FROM ranked_tests
        )
        SELECT rank, {{pattern_columns}}, cardinality(item_ids) AS size, count_a, count_b, support_a, support_b,
               divide_ieee(support_a, support_b) AS ratio, p_value, q_value {{labels}}
        FROM corrected_tests WHERE q_value <= {{max_q_value}} ORDER BY rank$q$, jsonb_build_object(
        'paired_counts', paired_counts_sql,
        'pattern_columns', CASE WHEN options.sequence IS NULL THEN 'items' ELSE 'pattern' END,
        'design_effect_join', CASE WHEN source.customer_key_sql IS NOT NULL
                                   THEN 'LEFT JOIN pg_temp.sqlmine_design_effects USING (item_ids)' END,
        'clustered_p_value', CASE WHEN source.customer_key_sql IS NULL THEN 'NULL' ELSE
            'compute_two_sided_p_value(round(count_a / design_effect), round(basket_count_a / design_effect), '
            'round(count_b / design_effect), round(basket_count_b / design_effect))' END,
        'test_count', test_count,
        'harmonic_number', (SELECT coalesce(sum(1 / n::float8), 1) FROM generate_series(1, test_count) n)::text,
        'labels', CASE WHEN options.sequence IS NULL THEN build_labels_sql(source, 'items', 'items') ELSE ', text' END,
        'max_q_value', options.max_q_value))
$$;
