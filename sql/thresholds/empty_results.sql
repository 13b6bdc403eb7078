-- Warnings about results that the thresholds removed, with thresholds that would keep them.

CREATE FUNCTION warn_about_no_itemsets(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_top_item record;
BEGIN
    SELECT i.item::text, i.count, g.basket_count, g.min_count INTO v_top_item
    FROM pg_temp.sqlmine_items i JOIN pg_temp.sqlmine_groups g USING (group_id)
    WHERE i.is_required ORDER BY i.count DESC, i.item LIMIT 1;
    IF NOT FOUND THEN
        PERFORM emit_warning(
            'the source contains no items that the options allow, so the maximum support is 0 and the result is empty');
    ELSIF v_top_item.count < v_top_item.min_count THEN
        PERFORM emit_warning(format(
            'no item reaches the threshold of %s %ss; the most frequent item, "%s", occurs in %s of %s, a support of %s',
            format_count(v_top_item.min_count), get_basket_noun(run.source), v_top_item.item, format_count(v_top_item.count),
            format_count(v_top_item.basket_count), compute_fraction(v_top_item.count, v_top_item.basket_count)));
    ELSIF (run.options).routine = 'mine_sequences' THEN
        PERFORM emit_warning('no pattern satisfies the options; lower the threshold, or relax the constraints');
    ELSIF (run.options).routine = 'mine_itemsets' THEN
        PERFORM emit_warning(concat('no itemset satisfies the options',
                                    '; the result would be non-empty with ' || suggest_thresholds(run)));
    END IF;
END $$;

-- Searches for lower thresholds that give results, with the run log suspended. NULL if it finds none within its timeout, which
-- is a fraction of the run's duration, but long enough for a few iterations on a small input.
CREATE FUNCTION suggest_thresholds(run run) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_min_count constant bigint := (SELECT min(min_count) FROM pg_temp.sqlmine_groups);
    c_timeout_seconds constant numeric := least(2, greatest(0.3, get_run_seconds() * 0.4));
    v_options options := run.options;
    v_run_id bigint;
    v_has_results boolean;
BEGIN
    IF get_run_seconds() > 20 OR (run.options).routine = 'derive_rules' OR filters_by_measures(v_options)
       OR (v_options.min_support IS NULL AND v_options.min_count IS NULL) THEN
        RETURN NULL;
    END IF;
    v_options.algorithm := 'auto';
    v_options.correction := 'none';
    run.options := v_options;
    v_run_id := set_run_id(NULL);
    run.plan.iteration_timeout := c_timeout_seconds;
    IF search_automatic_thresholds(run, c_timeout_seconds, max_initial_threshold => c_min_count / 2) THEN
        EXECUTE format('SELECT EXISTS (%s)', build_result_counts_sql(run.options, run.source)) INTO v_has_results;
    END IF;
    PERFORM set_run_id(v_run_id), log_stage('hint', 'searched for thresholds that give results');
    RETURN CASE WHEN v_has_results AND (SELECT min(min_count) FROM pg_temp.sqlmine_groups) < c_min_count
                THEN concat(format_thresholds(), ' instead of ' || v_options.min_support) END;
END $$;

CREATE FUNCTION warn_about_no_rules(run run) RETURNS void
LANGUAGE plpgsql SET join_collapse_limit = 1 AS $$
DECLARE
    v_options options := run.options;
    v_max_confidence numeric;
BEGIN
    IF selects_significant_rules(v_options) THEN
        PERFORM emit_warning('no rule that satisfies the options is distinguishable from chance, so the result is empty; '
                             'set min_support or min_count to list every rule at that threshold');
        RETURN;
    END IF;
    v_options.min_confidence := 0;
    EXECUTE 'SELECT compute_fraction(r.count, a.count) '
            || build_rule_filter_sql(v_options, run.source, format('generate_single_consequent_rules(%s)', get_run_seed()))
            || ' ORDER BY r.count / a.count::float8 DESC LIMIT 1'
    INTO v_max_confidence;
    PERFORM emit_warning(concat('no rule satisfies the options', '; the result would be non-empty with ' || nullif(
        concat_ws(', or with ', 'min_confidence => ' || v_max_confidence, suggest_thresholds(run)), '')));
END $$;

CREATE FUNCTION warn_about_default_confidence(options options, source source_description) RETURNS void
LANGUAGE plpgsql SET join_collapse_limit = 1 AS $$
DECLARE
    v_options options := options;
    v_removed_count bigint;
BEGIN
    IF (options.has_default_confidence AND options.min_confidence > 0 AND options.min_lift IS NOT NULL) IS NOT TRUE THEN
        RETURN;
    END IF;
    v_options.min_confidence := 0;
    EXECUTE format('SELECT count(*) %s AND NOT meets_min_ratio(r.count, a.count, %s)',
                   build_rule_filter_sql(v_options, source, format('generate_single_consequent_rules(%s)', get_run_seed())),
                   options.min_confidence)
    INTO v_removed_count;
    PERFORM emit_warning(format(
        'the default min_confidence of %s removed %s rules with one consequent item that min_lift => %s keeps; '
        'min_confidence => 0 includes them', options.min_confidence, format_count(v_removed_count), options.min_lift))
    WHERE v_removed_count > 0;
END $$;
