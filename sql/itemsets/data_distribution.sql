-- Data Distribution: each work unit mines its prefix classes completely, so no itemset is counted twice.

-- Returns false if the itemsets exceed max_pattern_count.
CREATE FUNCTION mine_data_distribution(options options, plan execution_plan, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT mine_work_units(options, plan, max_pattern_count, max_time_slices => NULL) THEN
        RETURN false;
    END IF;
    WITH compressed AS (DELETE FROM pg_temp.sqlmine_frequent_itemsets WHERE perfect_extensions IS NOT NULL RETURNING *)
    INSERT INTO pg_temp.sqlmine_frequent_itemsets
    SELECT group_id, expanded.item_ids, count
    FROM compressed, expand_perfect_extensions(item_ids, perfect_extensions, options.max_size) expanded;
    PERFORM log_itemset_levels(from_size => 2);
    RETURN true;
END $$;

-- Adds the kernel's rows to the itemsets of size 1 in pg_temp.sqlmine_frequent_itemsets. Returns false if they represent more
-- than max_pattern_count itemsets, or if plan.iteration_timeout expires.
CREATE FUNCTION mine_work_units(options options, plan execution_plan, max_pattern_count bigint, max_time_slices integer)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    c_max_size constant integer := options.max_size;
    c_max_results constant bigint := options.max_results;
    v_work_units_query text := build_work_units(plan);
    -- This limit stops a task that has many work units, and allows for the pending rows.
    v_max_row_count bigint := 2 * max_pattern_count + (SELECT count(*) FROM pg_temp.sqlmine_frequent_itemsets) + 1;
    v_row_count bigint;
    v_itemset_count numeric := 0;
    v_selected_count numeric := 0;
    v_time_slice_seconds numeric;
    v_has_pending_work boolean;
BEGIN
    LOOP
        v_time_slice_seconds := coalesce(plan.iteration_timeout, choose_time_slice_seconds(
            least(compute_remaining_capacity_ratio(v_itemset_count, max_pattern_count),
                  compute_remaining_capacity_ratio(v_selected_count, c_max_results))));
        EXECUTE 'INSERT INTO pg_temp.sqlmine_frequent_itemsets SELECT * FROM ' || build_gather_sql(plan, format($q$
            SELECT work_unit.group_id, mined.*
            FROM (SELECT *, %s AS deadline FROM (%s) work_units) work_unit,
            LATERAL sqlmine_internal.mine_eclat(work_unit.data, %s, work_unit.stack_frames, work_unit.deadline) mined$q$,
            build_deadline_sql(plan, v_time_slice_seconds), v_work_units_query,
            build_search_parameters_sql(options, 'work_unit.min_count', max_pattern_count, 'work_unit')),
            'group_id integer, item_ids integer[], count integer, perfect_extensions integer[], status "char"', v_max_row_count);
        GET DIAGNOSTICS v_row_count = ROW_COUNT;
        SELECT sum(CASE WHEN status = 'overflow' THEN max_pattern_count + 1 WHEN status = 'pending' THEN 0
                        WHEN perfect_extensions IS NULL THEN (cardinality(item_ids) > 1)::integer
                        ELSE count_compressed_itemsets(cardinality(item_ids), cardinality(perfect_extensions), c_max_size) END),
               bool_or(status = 'pending')
        INTO v_itemset_count, v_has_pending_work FROM pg_temp.sqlmine_frequent_itemsets;
        IF v_itemset_count > max_pattern_count OR v_row_count = v_max_row_count
           OR v_has_pending_work AND plan.iteration_timeout IS NOT NULL THEN
            RETURN false;
        END IF;
        max_time_slices := max_time_slices - 1;
        EXIT WHEN NOT v_has_pending_work OR max_time_slices = 0;
        RAISE NOTICE 'found % itemsets so far', format_count(v_itemset_count);
        v_selected_count := CASE WHEN v_itemset_count > c_max_results THEN compute_selected_lower_bound(options)
                                 ELSE v_itemset_count END;
        IF v_selected_count > c_max_results THEN
            RETURN false;
        END IF;
        PERFORM requeue_pending_work();
    END LOOP;
    RETURN true;
END $$;

-- Reduces each work unit to the prefix classes and stack frames that its task did not finish.
CREATE FUNCTION requeue_pending_work() RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    WITH pending AS (
        DELETE FROM pg_temp.sqlmine_frequent_itemsets WHERE status = 'pending' RETURNING *
    ), stack_frames AS (
        SELECT group_id, item_ids[1] AS prefix_item_id, trim_array(item_ids, 1) AS prefix, perfect_extensions,
               array_agg(item_ids[cardinality(item_ids)] ORDER BY item_ids) AS children
        FROM pending GROUP BY 1, 2, 3, 4
    ), old_work_units AS (
        DELETE FROM pg_temp.sqlmine_work_units RETURNING work_unit_id, task_id, group_id, is_dense, min_count, prefix_item_ids
    )
    INSERT INTO pg_temp.sqlmine_work_units
    SELECT work_unit_id, task_id, group_id, is_dense, min_count, array_agg(DISTINCT prefix_item_id ORDER BY prefix_item_id),
           array_agg(ROW(prefix, children, perfect_extensions)::stack_frame ORDER BY cardinality(prefix), prefix DESC)
               FILTER (WHERE prefix <> '{}')
    FROM (SELECT *, unnest(prefix_item_ids) AS prefix_item_id FROM old_work_units) assignments
    JOIN stack_frames USING (group_id, prefix_item_id)
    GROUP BY work_unit_id, task_id, group_id, is_dense, min_count;
END $$;
