-- related_items: lists the top-ranked co-occurring items of every item, padded with the most frequent items.

CREATE FUNCTION describe_related_items() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"algorithm": "data_distribution", "keep": "all", "min_count": 3, "per_item": 10, "rank_by": "confidence",
             "min_baskets": 1, "fallback": true}'::jsonb,
           '{source, item, output}'::text[], '{related}'::text[]
$$;

CREATE FUNCTION run_related_items(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_options options := run.options;
    v_basket_count bigint;
    v_candidates_sql text;
    v_result_table regclass;
BEGIN
    run := read_source(find_basket_columns(run));
    PERFORM warn_about_large_baskets(run.options);
    v_basket_count := (SELECT coalesce(sum(basket_count), 0) FROM pg_temp.sqlmine_groups);
    IF v_basket_count < v_options.min_baskets AND NOT is_dry_run() THEN
        PERFORM raise_error('invalid source',
                            format('the source contains %s baskets, but min_baskets is %s', format_count(v_basket_count),
                                   format_count(v_options.min_baskets)),
                            'Check the job that loads the source, or lower min_baskets. Any existing result is unchanged.');
    END IF;
    PERFORM apply_item_options(run);
    -- A padded list has the full length, so the row count is known before mining.
    PERFORM raise_result_limit_error(run.options, 'related items',
        'Lower per_item, or raise max_results.' || format_suggestions(
            'per_item => ' || nullif(div(v_options.max_results, sum(item_count)), 0), format_max_results_option(sum(row_count))))
    FROM (SELECT count(*) AS item_count, count(*) * least(v_options.per_item, count(*) - 1) AS row_count
          FROM pg_temp.sqlmine_items GROUP BY group_id) by_group
    HAVING v_options.fallback AND sum(row_count) > v_options.max_results;
    v_options.per_item := least(v_options.per_item, (SELECT count(*) FROM pg_temp.sqlmine_items));
    run.options := v_options;
    IF v_options.group_by IS NULL THEN
        PERFORM count_related_pairs(run, v_options.per_item);
        v_candidates_sql := build_own_candidates_sql(v_options);
    ELSE
        PERFORM store_source_pairs(run, 2 * v_options.per_item), log_stage('borrow', 'ranked the pairs of all groups together');
        PERFORM count_related_pairs(run, 2 * v_options.per_item);
        v_candidates_sql := build_borrowed_candidates_sql(v_options, 2 * v_options.per_item);
    END IF;

    PERFORM drop_related_key(run.output, run.source);
    PERFORM publish_result(run, 'related', build_related_items_sql(v_options, run.source, v_candidates_sql));
    v_result_table := get_result_table_name(run.output, 'related');
    PERFORM report_fallback_share(v_result_table);
    PERFORM create_related_key(v_result_table, run.source);
END $$;
