-- Finds the thresholds of a rule search that sets none.

-- The groups whose top target_count rules cannot change at a lower threshold. A rule with a count below min_count has a
-- strength of at most min_count * ln(basket_count / min_count).
CREATE FUNCTION list_finished_groups(target_count integer) RETURNS integer[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT group_id FROM pg_temp.sqlmine_significant_rules JOIN pg_temp.sqlmine_groups USING (group_id)
        GROUP BY group_id, min_count, basket_count
        HAVING count(*) >= target_count AND min(strength) >= min_count * greatest(1, ln(basket_count::float8 / min_count)));
END $$;

-- Lowers each group's threshold until its strongest significant rules are known, or the itemsets exceed a budget. While too few
-- rules are significant, an overflow lowers max_size instead, because a rare pair is a likelier finding than a long rule.
-- Returns the final max_size, or NULL if the itemsets exceed the run's limit at every threshold.
CREATE FUNCTION search_significant_rules(run run) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_target_count constant integer := 250;
    c_min_size constant integer := greatest(2, (run.options).min_size);
    c_group_count constant bigint := (SELECT count(*) FROM pg_temp.sqlmine_groups);
    c_min_messages constant text := current_setting('client_min_messages');
    c_max_pattern_count constant bigint := 60000 + 2500 * c_group_count;
    v_options options := run.options;
    v_itemset_count numeric;  -- NULL until an iteration is within the budget
    v_previous_itemset_count numeric;
    v_has_enough_rules boolean := false;
    v_is_final_iteration boolean := false;
    v_is_within_budget boolean;
BEGIN
    v_options.max_size := coalesce(v_options.max_size, greatest(4, c_min_size));
    PERFORM set_automatic_min_counts(v_options.group_min_count), start_threshold_search(item_rank => 25);
    LOOP
        run.options := v_options;
        RAISE NOTICE 'searching for significant rules: trying %', format_thresholds();
        PERFORM set_config('client_min_messages', 'warning', true);
        v_is_within_budget := find_itemsets(run, c_max_pattern_count);
        IF v_is_within_budget THEN
            PERFORM decode_and_filter_itemsets(run);
            PERFORM select_significant_rules(v_options, run.source, c_target_count);
            v_has_enough_rules := (SELECT count(*) FROM pg_temp.sqlmine_significant_rules) >= c_target_count * c_group_count / 2;
            v_previous_itemset_count := v_itemset_count;
            v_itemset_count := (SELECT count(*) FROM pg_temp.sqlmine_frequent_itemsets);
        END IF;
        PERFORM set_config('client_min_messages', c_min_messages, true);

        IF v_is_within_budget THEN
            -- An overflow is the most expensive iteration, so it is skipped if the last growth factor predicts one.
            EXIT WHEN v_is_final_iteration
                OR v_has_enough_rules AND v_itemset_count ^ 2 > v_previous_itemset_count * c_max_pattern_count;
            EXIT WHEN NOT decrease_thresholds(list_finished_groups(c_target_count), ratio => 0.35);
        ELSIF v_is_final_iteration THEN
            RETURN NULL;
        ELSIF NOT v_has_enough_rules AND v_options.max_size > c_min_size THEN
            v_options.max_size := greatest(c_min_size, least(v_options.max_size - 1, 4));
        ELSE
            CONTINUE WHEN CASE WHEN v_itemset_count IS NULL THEN increase_thresholds() END;
            PERFORM restore_feasible_thresholds();
            v_is_final_iteration := true;
        END IF;
    END LOOP;
    PERFORM log_plan(jsonb_build_object('max_size', v_options.max_size, 'significance_level', 0.05));
    RETURN v_options.max_size;
END $$;
