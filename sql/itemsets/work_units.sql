-- A work unit is a set of prefix classes of one group, with the baskets that they need from every partition. One task mines it.

-- Assigns the prefix classes, and sends each work unit its partition fragments. Returns a task query with a row per work unit.
CREATE FUNCTION build_work_units(plan execution_plan, includes_all_items boolean DEFAULT false) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM assign_prefix_classes(plan, includes_all_items);
    RETURN render_sql($q$
        WITH work_units AS MATERIALIZED (
            SELECT w.*, g.ancestor_pairs FROM pg_temp.sqlmine_work_units w JOIN pg_temp.sqlmine_groups g USING (group_id))
        SELECT group_id, min(min_count) AS min_count, min(prefix_item_ids) AS prefix_item_ids,
               min(ancestor_pairs) AS ancestor_pairs, min(stack_frames) AS stack_frames, array_agg(data) AS data
        -- Sorted input is aggregated one work unit at a time, which bounds memory use.
        FROM (SELECT fragment.*, w.group_id, w.min_count, w.prefix_item_ids, w.ancestor_pairs, w.stack_frames
              FROM {{fragments}} fragment JOIN work_units w USING (work_unit_id)
              WHERE {{task_filter}} ORDER BY fragment.task_id, work_unit_id, group_id) sorted
        GROUP BY task_id, work_unit_id, group_id$q$,
        jsonb_build_object(
            'task_filter', build_task_filter(plan, 'fragment.task_id'),
            'fragments', repartition_fragments(plan, format($q$
                SELECT w.task_id, w.work_unit_id,
                       CASE WHEN is_dense THEN p.data
                            ELSE sqlmine_internal.project_partition(p.data, first_class, last_class, %L) END AS data
                FROM pg_temp.sqlmine_partitions p
                JOIN (SELECT task_id, work_unit_id, group_id, is_dense,
                             prefix_item_ids[1] AS first_class, prefix_item_ids[cardinality(prefix_item_ids)] AS last_class
                      FROM pg_temp.sqlmine_work_units OFFSET 0) w USING (group_id)$q$, includes_all_items))));
END $$;

-- A sparse prefix class costs about its basket count times the later items per basket. A sparse work unit gets a contiguous range
-- of classes, because it then needs fewer baskets. A dense work unit needs all baskets, and the cost of its classes varies
-- smoothly but is hard to estimate, so they are assigned in serpentine order.
CREATE FUNCTION assign_prefix_classes(plan execution_plan, includes_all_items boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_work_unit_occurrences constant integer := 3000000;
    v_task_count integer := cardinality(plan.task_ids);
BEGIN
    PERFORM create_work_table(plan, 'work_units',
        'work_unit_id integer, task_id integer, group_id integer, is_dense boolean, min_count bigint, prefix_item_ids integer[], '
        'stack_frames sqlmine_internal.stack_frame[]');
    INSERT INTO pg_temp.sqlmine_work_units
    WITH class_costs AS (
        SELECT group_id, item_ids[1] AS prefix_item_id, count, g.is_dense, g.min_count, g.class_count,
               count * (2 + (CASE WHEN includes_all_items THEN sum(count::float8) OVER (PARTITION BY group_id)
                                  ELSE sum(count::float8) OVER (PARTITION BY group_id ORDER BY item_ids[1] DESC) END - count)
                            / g.basket_count) AS cost
        FROM pg_temp.sqlmine_frequent_itemsets JOIN pg_temp.sqlmine_groups g USING (group_id)
        WHERE g.item_count > 1
    ), cost_fractions AS (
        SELECT *,
               (sum(cost) OVER (PARTITION BY group_id ORDER BY prefix_item_id) - cost / 2) / sum(cost) OVER by_group
                   AS cumulative_fraction,
               greatest(ceil(v_task_count * sum(cost) OVER by_group / sum(cost) OVER () - 0.1), 1,
                        CASE WHEN NOT is_dense
                             THEN v_task_count * floor(sum(cost) OVER by_group / c_work_unit_occurrences / 3 / v_task_count) END
               )::integer AS work_unit_count
        FROM class_costs WHERE prefix_item_id <= class_count
        WINDOW by_group AS (PARTITION BY group_id)
    ), work_units AS (
        SELECT group_id, is_dense, min_count, array_agg(prefix_item_id ORDER BY prefix_item_id) AS prefix_item_ids,
               row_number() OVER (ORDER BY sum(cost) DESC, group_id)::integer - 1 AS work_unit_id
        FROM cost_fractions
        GROUP BY group_id, is_dense, min_count,
                 CASE WHEN is_dense THEN get_serpentine_bucket(prefix_item_id, work_unit_count)
                      ELSE floor(cumulative_fraction * work_unit_count) END
    )
    SELECT work_unit_id, plan.task_ids[1 + get_serpentine_bucket(work_unit_id, v_task_count)], group_id, is_dense, min_count,
           prefix_item_ids
    FROM work_units;
END $$;

-- Maps index to a bucket in serpentine order, to balance load. For bucket_count = 3: 0, 1, 2, 2, 1, 0, 0, 1, ...
CREATE FUNCTION get_serpentine_bucket(index integer, bucket_count integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN least(index % (2 * bucket_count), 2 * bucket_count - 1 - index % (2 * bucket_count));
