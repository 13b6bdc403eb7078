-- Tests a conjunction on the held-out cases.

-- Fills pg_temp.sqlmine_mask_sums. Bit n of a mask is set if a case satisfies conditions[n + 1].
CREATE FUNCTION store_mask_sums(source segment_source, objective segment_objective, conditions segment_condition[],
                                tried_sql text, kept_sql text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('mask_sums', format($q$AS
        SELECT is_holdout, key & 1 = 1 AS is_tried, key & 2 = 2 AS is_kept, key & 4 = 4 AS is_second, key >> 3 AS mask,
               weight, sum, squares
        FROM (SELECT is_holdout, unnest(keys), unnest(sums1), unnest(sums2), unnest(sums3) FROM %s)
            cells (is_holdout, key, weight, sum, squares)$q$,
        build_gather_sql(source.plan, build_case_sums_sql(source.plan, 'true', ARRAY[
            format('(%s)::integer + 2 * (%s)::integer + 4 * (group_index - 1) %s', tried_sql, kept_sql,
                   (SELECT string_agg(format('+ %s * %s::integer', 4 << index, build_case_filter(conditions[index : index])), ' ')
                    FROM generate_subscripts(conditions, 1) index))],
            ARRAY['weight', 'weight * ' || objective.target_sql,
                  format('weight * (%s - %L::float8) ^ 2', objective.target_sql, get_center(source, objective))]),
            'is_holdout boolean, index integer, keys bigint[], sums1 float8[], sums2 float8[], sums3 float8[], sums4 float8[]')));
END $$;

CREATE FUNCTION get_center(source segment_source, objective segment_objective) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE objective.kind WHEN 'sum' THEN 0 ELSE source.center END
$$;

-- Sums the cases that have all the bits of required_mask but not all those of excluded_mask. scope selects: all; search; new,
-- which no kept segment covers; holdout; or untried, the held-out cases that no earlier conjunction covers.
CREATE FUNCTION sum_masks(scope text, required_mask integer, excluded_mask integer DEFAULT NULL) RETURNS segment_sums
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_sums segment_sums;
BEGIN
    SELECT coalesce(sum(weight) FILTER (WHERE NOT is_second), 0), coalesce(sum(sum) FILTER (WHERE NOT is_second), 0),
           coalesce(sum(squares) FILTER (WHERE NOT is_second), 0), coalesce(sum(weight) FILTER (WHERE is_second), 0),
           coalesce(sum(sum) FILTER (WHERE is_second), 0), coalesce(sum(squares) FILTER (WHERE is_second), 0)
    INTO v_sums FROM pg_temp.sqlmine_mask_sums
    WHERE CASE scope WHEN 'all' THEN true WHEN 'search' THEN NOT is_holdout AND NOT is_tried WHEN 'new' THEN NOT is_kept
                     WHEN 'holdout' THEN is_holdout WHEN 'untried' THEN is_holdout AND NOT is_tried END
      AND mask & required_mask = required_mask AND (mask & excluded_mask = excluded_mask) IS NOT TRUE;
    RETURN v_sums;
END $$;

CREATE FUNCTION subtract_sums(a segment_sums, b segment_sums) RETURNS segment_sums
LANGUAGE sql IMMUTABLE AS $$
    SELECT a.weight_a - b.weight_a, a.sum_a - b.sum_a, a.squares_a - b.squares_a,
           a.weight_b - b.weight_b, a.sum_b - b.sum_b, a.squares_b - b.squares_b
$$;

-- The variance of the difference of two means. Each side has at least the pooled variance, so neither an outlier nor a few equal
-- values make it too small.
CREATE FUNCTION compute_difference_variance(weight1 float8, sum1 float8, squares1 float8, weight2 float8, sum2 float8,
                                            squares2 float8, center float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(pooled, squares1 / weight1 - (sum1 / weight1 - center) ^ 2) / weight1
           + greatest(pooled, squares2 / weight2 - (sum2 / weight2 - center) ^ 2) / weight2
    FROM (SELECT (squares1 + squares2) / (weight1 + weight2) - ((sum1 + sum2) / (weight1 + weight2) - center) ^ 2
          WHERE least(weight1, weight2) > 1e-9) variance (pooled)
$$;

-- The z-score by which the mean, or the change, of the cases in "a" exceeds that in "b". NULL if a side is empty.
CREATE FUNCTION compute_z_score(kind text, center float8, a segment_sums, b segment_sums) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_total constant float8 := nullif(a.sum_a + a.sum_b + b.sum_a + b.sum_b, 0);
    c_second_share constant float8 := (a.sum_b + b.sum_b) / c_total;
    c_segment_share constant float8 := (a.sum_a + a.sum_b) / c_total;
    v_difference float8;
    v_variance float8;
BEGIN
    IF kind = 'sum' THEN
        v_difference := a.sum_b - c_second_share * (a.sum_a + a.sum_b);
        v_variance := (a.squares_a * c_second_share ^ 2 + a.squares_b * (1 - c_second_share) ^ 2) * (1 - c_segment_share) ^ 2
                      + (b.squares_a * c_second_share ^ 2 + b.squares_b * (1 - c_second_share) ^ 2) * c_segment_share ^ 2;
    ELSE
        v_difference := a.sum_a / nullif(a.weight_a, 0) - b.sum_a / nullif(b.weight_a, 0);
        v_variance := compute_difference_variance(a.weight_a, a.sum_a, a.squares_a, b.weight_a, b.sum_a, b.squares_a, center);
    END IF;
    IF kind = 'mean' THEN
        v_difference := a.sum_b / nullif(a.weight_b, 0) - b.sum_b / nullif(b.weight_b, 0) - v_difference;
        v_variance := v_variance
            + compute_difference_variance(a.weight_b, a.sum_b, a.squares_b, b.weight_b, b.sum_b, b.squares_b, center);
    END IF;
    RETURN v_difference / sqrt(CASE WHEN v_variance > 0 THEN v_variance END);
END $$;

-- The one-sided p-value for "a" against "b", in the sign of direction. A rate has Fisher's exact test.
CREATE FUNCTION compute_segment_p_value(source segment_source, objective segment_objective, direction integer,
                                        a segment_sums, b segment_sums) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(CASE WHEN objective.kind = 'level' AND source.is_binary AND a.weight_a + b.weight_a < 1e9
        THEN compute_fisher_p_value(round(CASE WHEN direction > 0 THEN a.sum_a ELSE b.sum_a END),
                                    round(a.sum_a) + round(b.sum_a),
                                    round(CASE WHEN direction > 0 THEN a.weight_a ELSE b.weight_a END),
                                    round(a.weight_a) + round(b.weight_a))
        ELSE compute_normal_tail(direction * compute_z_score(objective.kind, get_center(source, objective), a, b)) END, 1)
$$;

-- A level is tested against all other held-out cases, and a change against those that no conjunction has explained.
CREATE FUNCTION test_conjunction(source segment_source, objective segment_objective, direction integer, mask integer)
RETURNS float8 LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN compute_segment_p_value(source, objective, direction, sum_masks('untried', mask), subtract_sums(
        sum_masks(CASE objective.kind WHEN 'level' THEN 'holdout' ELSE 'untried' END, 0), sum_masks('untried', mask)));
END $$;

-- Returns the mask of the conditions to keep, or NULL if the conjunction is not confirmed. A condition is dropped, the weakest
-- first, unless the cases that only it excludes differ from the segment.
CREATE FUNCTION validate_conjunction(source segment_source, objective segment_objective, condition_count integer,
                                     max_p_value float8, OUT mask integer, OUT p_value float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_direction integer := objective.direction;
    v_least_significant record;
BEGIN
    mask := (1 << condition_count) - 1;
    IF objective.kind <> 'level' THEN
        v_direction := sign(compute_z_score(objective.kind, get_center(source, objective), sum_masks('search', mask),
                                            sum_masks('search', 0, mask)));
    END IF;
    p_value := test_conjunction(source, objective, v_direction, mask);
    IF p_value > max_p_value THEN
        mask := NULL;
        RETURN;
    END IF;
    LOOP
        SELECT other_mask, test_conjunction(source, objective, v_direction, other_mask) AS p_value
        INTO v_least_significant
        FROM (SELECT mask & ~(1 << index) AS other_mask FROM generate_series(0, condition_count - 1) index) masks,
             compute_segment_p_value(source, objective, v_direction, sum_masks('untried', mask),
                                     sum_masks('untried', other_mask, mask)) condition_p_value
        WHERE other_mask NOT IN (0, mask) AND condition_p_value > 0.01
          AND test_conjunction(source, objective, v_direction, other_mask) <= max_p_value
        ORDER BY condition_p_value DESC, other_mask LIMIT 1;
        EXIT WHEN NOT FOUND;
        mask := v_least_significant.other_mask;
        p_value := v_least_significant.p_value;
    END LOOP;
END $$;
