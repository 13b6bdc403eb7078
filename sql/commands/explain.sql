-- explain: estimates the plan and the result size of a run from a sample of complete baskets.

CREATE FUNCTION describe_explain() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "auto", "keep": "all", "min_confidence": 0.5}'::jsonb,
           '{source, item}'::text[], NULL::text[]
$$;

-- The sample needs enough rows to be representative, and enough baskets that itemsets are not frequent by chance.
CREATE FUNCTION choose_sample_fraction(options options, row_count double precision) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(1, ceil(1000 * greatest(
        100000 / greatest(row_count, 1),
        40 / greatest(1, options.min_count, options.min_support * row_count / 10,
                      CASE WHEN options.min_count IS NULL AND options.min_support IS NULL THEN row_count / 5000 END)
    ))::numeric / 1000)
$$;

CREATE FUNCTION sample_source(source source_description, fraction numeric) RETURNS regclass
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_work_view('sample', format('SELECT * FROM %s WHERE %s < %s', source.relation,
        CASE WHEN cardinality(source.basket) = 0 THEN 'random() * 1000'
             ELSE format('(hash_record_extended(ROW(%s), 1) & 2147483647) %% 1000',
                         render_columns(source.basket, '{{name:identifier}}', ', ')) END,
        round(fraction * 1000)::integer));
    RETURN to_regclass('pg_temp.sqlmine_sample');
END $$;

CREATE FUNCTION count_source_rows(source source_description) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    v_row_count bigint;
BEGIN
    EXECUTE 'SELECT * FROM ' || read_as_caller(format('SELECT count(*) FROM (%s) source_rows', build_source_rows_sql(source)),
                                                    'count bigint')
    INTO v_row_count;
    RETURN v_row_count;
END $$;

-- Returns a JSON array of {property, value} objects.
CREATE FUNCTION run_explain(run run) RETURNS jsonb
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    c_max_pattern_count constant bigint := 200000;
    v_options options := run.options;
    v_row_count bigint;
    v_sample_fraction numeric;
    v_full_run run;
    v_selection record;
    v_itemset_estimate text;
    v_rule_estimate text := 'not estimated';
    v_properties jsonb;
BEGIN
    run := find_basket_columns(run);
    v_options := run.options;
    v_row_count := count_source_rows(run.source);
    v_full_run := run;
    v_full_run.plan := create_execution_plan(
        CASE WHEN can_scan_directly(run.options, run.source) THEN compute_weighted_row_count(run.source, v_row_count)
             ELSE 'Infinity' END,
        v_options.partitions);
    v_full_run.plan.partition_count := coalesce(v_options.partitions, choose_partition_count(v_full_run.plan, v_row_count));
    v_sample_fraction := choose_sample_fraction(v_options, v_row_count);

    run.source.relation := sample_source(run.source, v_sample_fraction);
    v_options.min_count := ceil(v_options.min_count * v_sample_fraction);
    v_options.min_value := v_options.min_value * v_sample_fraction;
    v_options.min_customer_count := ceil(v_options.min_customer_count * v_sample_fraction);
    v_options.group_min_count := ceil(v_options.group_min_count * v_sample_fraction);
    v_options.algorithm := 'auto';
    v_options.max_p_value := NULL;  -- p-values are larger in a sample than in the full source
    v_options.correction := NULL;
    v_options.partitions := NULL;
    v_options.period := NULL;
    run.options := v_options;
    run := read_source(run);
    IF find_requested_itemsets(run, c_max_pattern_count) THEN
        v_itemset_estimate := 'about ' || format_count((SELECT count(*) FROM pg_temp.sqlmine_itemsets WHERE is_selected));
        EXECUTE format('SELECT ''about '' || format_count(count(*)) FROM (%s) rules',
                       build_result_counts_sql(run.options, run.source))
        INTO v_rule_estimate;
    ELSE
        v_itemset_estimate := 'over ' || format_count(c_max_pattern_count);
    END IF;

    v_selection := select_algorithm(
        v_full_run.options, v_row_count,
        (SELECT min(min_count) / v_sample_fraction / (v_full_run.plan).partition_count FROM pg_temp.sqlmine_groups)::bigint,
        sum_bitmap_bytes() / v_sample_fraction);
    SELECT jsonb_build_array(
        jsonb_build_object('property', 'rows', 'value', format_count(v_row_count)),
        jsonb_build_object('property', 'sample', 'value', format('%s%% of the baskets', trim_scale(v_sample_fraction * 100))),
        jsonb_build_object('property', 'baskets',
                           'value', 'about ' || format_count(coalesce(sum(basket_count), 0) / v_sample_fraction)),
        jsonb_build_object('property', 'threshold',
                           'value', format('about %s baskets', format_count(coalesce(min(min_count), 0) / v_sample_fraction))),
        jsonb_build_object('property', 'algorithm', 'value', v_selection.algorithm),
        jsonb_build_object('property', 'reason', 'value', v_selection.reason),
        jsonb_build_object('property', 'counting',
                           'value', get_counting_method() || CASE WHEN has_pgvector() THEN ', with pgvector' ELSE '' END),
        jsonb_build_object('property', 'partitions', 'value', (v_full_run.plan).partition_count::text),
        jsonb_build_object('property', 'runs on', 'value', format_execution_plan(v_full_run.plan)),
        jsonb_build_object('property', 'itemsets', 'value', v_itemset_estimate),
        jsonb_build_object('property', 'rules with one consequent', 'value', v_rule_estimate))
    INTO v_properties FROM pg_temp.sqlmine_groups;

    PERFORM drop_work_relations('sample');
    RETURN v_properties;
END $$;
