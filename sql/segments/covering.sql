-- Finds segments one at a time, each among the cases that no earlier one covers.

CREATE FUNCTION read_segment_source(options options) RETURNS segment_source
LANGUAGE plpgsql AS $$
DECLARE
    v_source segment_source;
    v_keyed_rows_sql text;
BEGIN
    PERFORM require_option(options.max_size <= 5, 'max_size', options.max_size, 'from 1 to 5');
    PERFORM require_relation(options.source), list_segment_attributes(options);
    PERFORM require_option(get_type_category((find_column(options.source, options.weight)).type) = 'number', 'weight',
                           options.weight, 'a numeric column') WHERE options.weight IS NOT NULL;
    PERFORM require_castable('target_value', ARRAY[options.target_value], find_column(options.source, options.target));
    v_source.plan := stage_segment_rows(options);
    PERFORM count_targets(options, v_source.plan);
    IF is_dry_run() THEN
        RETURN v_source;
    END IF;
    v_source := describe_target(options, v_source.plan);
    v_source.plan.row_count := v_source.row_count * (SELECT count(*) FROM pg_temp.sqlmine_segment_attributes);
    PERFORM log_stage('read', format('read %s rows', format_count(v_source.row_count)));
    v_keyed_rows_sql := build_keyed_rows_sql(v_source.plan);
    PERFORM require_attributes(options), count_sample_values(v_source, v_keyed_rows_sql);
    PERFORM skip_unusable_attributes(options), require_attributes(options), choose_conditions(options);
    PERFORM log_plan(jsonb_build_object('max_size', list_cube_shapes(options, v_source.row_count)));
    v_source.chunk_case_count := store_cases(options, v_source, v_keyed_rows_sql);
    PERFORM assign_blocks(v_source.chunk_case_count), list_case_keys();
    PERFORM log_stage('bins', 'chose the conditions');
    RETURN v_source;
END $$;

CREATE FUNCTION compute_baseline(kind text, totals segment_sums) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE kind WHEN 'level' THEN totals.sum_a / nullif(totals.weight_a, 0)
                     WHEN 'sum' THEN totals.sum_b / nullif(totals.sum_a + totals.sum_b, 0)
                     ELSE totals.sum_b / nullif(totals.weight_b, 0) - totals.sum_a / nullif(totals.weight_a, 0) END
$$;

-- Adds the segments of one objective to pg_temp.sqlmine_segments. The search ends at the third conjunction that is not confirmed,
-- and the significance level is divided among the most that it could try.
CREATE FUNCTION cover_cases(options options, source segment_source, objective segment_objective, class_index integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    c_max_failure_count constant integer := 3;
    c_max_p_value constant float8 := 0.05 / (options.top_k + c_max_failure_count - 1) / coalesce(cardinality(source.classes), 1);
    v_rank integer := 0;
    v_failure_count integer := 0;
    v_tried_sql text := 'false';
    v_kept_sql text := 'false';
    v_totals segment_sums;
    v_conditions segment_condition[];
    v_mask integer;
    v_p_value float8;
BEGIN
    PERFORM store_mask_sums(source, objective, '{}', v_tried_sql, v_kept_sql);
    PERFORM log_plan(jsonb_build_object('case_count', weight_a + weight_b, 'is_rate', source.is_binary)) FROM sum_masks('all', 0);
    v_totals := sum_masks('search', 0);
    objective.baseline := compute_baseline(objective.kind, v_totals);
    IF objective.baseline IS NOT NULL THEN
        PERFORM update_cubes(source, objective, 'true', 1, 1);
        PERFORM warn_of_restated_target(
            options.target, v_totals.squares_a - v_totals.weight_a * (objective.baseline - source.center) ^ 2)
        WHERE objective.kind = 'level' AND class_index = 1;
    END IF;
    WHILE objective.baseline IS NOT NULL LOOP
        v_conditions := find_best_conjunction(objective);
        EXIT WHEN v_conditions IS NULL;
        PERFORM store_mask_sums(source, objective, v_conditions, v_tried_sql, v_kept_sql);
        v_mask := (1 << cardinality(v_conditions)) - 1;
        -- If all the remaining cases are equal, the best quality is a rounding error.
        EXIT WHEN objective.kind <> 'level' AND (abs(compute_z_score(
            objective.kind, get_center(source, objective), sum_masks('search', v_mask), sum_masks('search', 0, v_mask))) > 1e-6)
            IS NOT TRUE;
        IF options.holdout_fraction > 0 THEN
            SELECT * INTO v_mask, v_p_value
            FROM validate_conjunction(source, objective, cardinality(v_conditions), c_max_p_value);
        END IF;
        IF v_mask IS NULL THEN
            v_failure_count := v_failure_count + 1;
            v_mask := (1 << cardinality(v_conditions)) - 1;
        ELSE
            v_rank := v_rank + 1;
            v_conditions := ARRAY(SELECT v_conditions[index] FROM generate_subscripts(v_conditions, 1) index
                                  WHERE v_mask & (1 << (index - 1)) > 0);
            INSERT INTO pg_temp.sqlmine_segments
            VALUES (class_index, source.classes[class_index], v_rank, format_predicate(v_conditions), cardinality(v_conditions),
                    sum_masks('all', v_mask), sum_masks('new', v_mask), sum_masks('new', 0, v_mask), sum_masks('all', 0),
                    v_p_value);
            v_kept_sql := v_kept_sql || ' OR ' || build_case_filter(v_conditions);
            RAISE NOTICE 'found segment %', concat(v_rank, ' for ' || source.classes[class_index]);
        END IF;
        EXIT WHEN v_rank = options.top_k OR v_failure_count = c_max_failure_count;
        PERFORM update_cubes(source, objective, format('%s AND NOT (%s)', build_case_filter(v_conditions), v_tried_sql),
                             (weight_a + weight_b) / (v_totals.weight_a + v_totals.weight_b), -1)
        FROM sum_masks('search', v_mask);
        v_tried_sql := v_tried_sql || ' OR ' || build_case_filter(v_conditions);
        -- An explained change must not count towards the change that is expected of the other cases.
        IF objective.kind <> 'level' THEN
            objective.baseline := compute_baseline(objective.kind, sum_masks('search', 0, v_mask));
        END IF;
    END LOOP;
END $$;

-- Fills pg_temp.sqlmine_segments. kind is that of segment_objective.
CREATE FUNCTION store_segments(options options, source segment_source, kind text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('segments', '(
        class_index integer, target_value text, rank integer, predicate text, size integer, segment segment_sums,
        new_cases segment_sums, other_cases segment_sums, all_cases segment_sums, p_value float8)');
    FOR class_index IN 1 .. coalesce(cardinality(source.classes), 1) LOOP
        EXIT WHEN is_dry_run();
        PERFORM cover_cases(options, source, ROW(
            kind, CASE WHEN source.classes IS NULL THEN 'target' ELSE format('(target = %s)::integer', class_index) END,
            CASE options.direction WHEN 'low' THEN -1 ELSE 1 END, NULL,
            coalesce(options.min_count, CASE WHEN options.holdout_fraction > 0 THEN 10 ELSE 1e-9 END)), class_index);
    END LOOP;
    PERFORM log_stage('search', 'searched the segments');
    PERFORM emit_warning(concat(
        'found no segment', ' of at least ' || options.min_count || ' searched rows',
        CASE WHEN options.holdout_fraction > 0
             THEN ' that the held-out rows confirm; holdout_fraction => 0 lists the candidates, which may be chance' END,
        CASE kind WHEN 'sum' THEN '; a sum also varies with the number of rows, so aggregate => ''mean'' may find more' END))
    WHERE NOT EXISTS (SELECT FROM pg_temp.sqlmine_segments);
END $$;

CREATE FUNCTION publish_segments(run run, columns_sql text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM publish_result(run, 'segments', format(
        'SELECT %s rank, predicate, %s FROM pg_temp.sqlmine_segments ORDER BY class_index, rank',
        CASE WHEN has_class_target(run.options) THEN 'target_value,' END, columns_sql));
END $$;
