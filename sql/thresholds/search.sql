-- The threshold search that all routines use. A caller mines at the groups' current thresholds, and then lowers them if the
-- result is too small, or raises them if it overflowed. Each group's threshold decreases by a ratio until an iteration
-- overflows, and is then bisected.
--
-- pg_temp.sqlmine_threshold_bounds has, for each group:
--   min_threshold       the lowest threshold allowed
--   overflow_threshold  the highest threshold that overflowed
--   feasible_threshold  the lowest threshold whose result is within the limit. Initially it is the highest item count plus 1,
--                       at which nothing is frequent.

-- The current thresholds become min_threshold. The first iteration uses the lowest of: the count of the item at item_rank,
-- max_initial_threshold, and max_initial_ratio times the highest item count.
CREATE FUNCTION start_threshold_search(item_rank integer, max_initial_threshold bigint DEFAULT NULL,
                                       max_initial_ratio numeric DEFAULT 0.5) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('threshold_bounds', format($q$AS
        SELECT group_id, min_count AS min_threshold, NULL::bigint AS overflow_threshold, max(count) + 1 AS feasible_threshold,
               (array_agg(count ORDER BY count DESC))[least(count(*), %s)] AS count_at_rank
        FROM pg_temp.sqlmine_items JOIN pg_temp.sqlmine_groups USING (group_id) GROUP BY group_id, min_count$q$, item_rank));
    PERFORM set_min_counts(array_agg(group_id),
                           array_agg(greatest(min_threshold, least(
                               count_at_rank, floor((feasible_threshold - 1) * max_initial_ratio)::bigint,
                               max_initial_threshold))))
    FROM pg_temp.sqlmine_threshold_bounds;
END $$;

-- After the current thresholds have overflowed: searches above them, for a single threshold for all groups.
CREATE FUNCTION start_search_after_overflow() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('threshold_bounds', $q$AS
        SELECT group_id, min(min_count) OVER () + 1 AS min_threshold, min(min_count) OVER () AS overflow_threshold,
               (SELECT max(count) + 1 FROM pg_temp.sqlmine_items) AS feasible_threshold
        FROM pg_temp.sqlmine_groups$q$);
    PERFORM restore_feasible_thresholds();
    PERFORM decrease_thresholds();
END $$;

CREATE FUNCTION bisect_threshold(overflow_threshold bigint, feasible_threshold bigint, ratio numeric DEFAULT 0.5) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN overflow_threshold < feasible_threshold
            THEN greatest(least(overflow_threshold + 1, feasible_threshold - 1),
                          floor(sqrt(overflow_threshold::numeric * feasible_threshold)))
            ELSE floor(feasible_threshold * ratio) END;

-- After an iteration within the limit. The groups in finished_group_ids have enough results, so their thresholds do not change.
-- Returns whether any threshold decreased.
CREATE FUNCTION decrease_thresholds(finished_group_ids integer[] DEFAULT NULL, ratio numeric DEFAULT 0.5) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_threshold_bounds b
    SET feasible_threshold = g.min_count,
        min_threshold = CASE WHEN b.group_id = ANY (finished_group_ids) THEN g.min_count ELSE min_threshold END
    FROM pg_temp.sqlmine_groups g WHERE g.group_id = b.group_id;
    PERFORM set_min_counts(array_agg(group_id),
                           array_agg(greatest(min_threshold, bisect_threshold(overflow_threshold, feasible_threshold, ratio))))
    FROM pg_temp.sqlmine_threshold_bounds WHERE feasible_threshold > min_threshold HAVING count(*) > 0;
    RETURN FOUND;
END $$;

-- After an iteration that overflowed. Returns whether any threshold increased.
CREATE FUNCTION increase_thresholds() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_threshold_bounds b SET overflow_threshold = g.min_count
    FROM pg_temp.sqlmine_groups g WHERE g.group_id = b.group_id AND g.min_count < feasible_threshold;
    PERFORM set_min_counts(array_agg(group_id), array_agg(bisect_threshold(overflow_threshold, feasible_threshold)))
    FROM pg_temp.sqlmine_threshold_bounds JOIN pg_temp.sqlmine_groups USING (group_id)
    WHERE min_count < feasible_threshold - 1 HAVING count(*) > 0;
    RETURN FOUND;
END $$;

-- Whether some group needs another iteration, because its threshold is not yet known to within a factor of tolerance.
CREATE FUNCTION has_untried_thresholds(tolerance numeric) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_temp.sqlmine_threshold_bounds
                   WHERE feasible_threshold > greatest(min_threshold, overflow_threshold + 1, overflow_threshold * tolerance));
END $$;

-- Restores the lowest thresholds whose results are known to be within the limit.
CREATE FUNCTION restore_feasible_thresholds() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_min_counts(array_agg(group_id), array_agg(feasible_threshold)) FROM pg_temp.sqlmine_threshold_bounds;
END $$;

-- Sets the minimum for an automatic threshold, so that each result occurs in several baskets.
CREATE FUNCTION set_automatic_min_counts(group_min_count bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_min_counts(
        array_agg(group_id),
        array_agg(coalesce(group_min_count, least(basket_count, greatest(2, floor(log(basket_count)))))::bigint))
    FROM pg_temp.sqlmine_groups;
END $$;
