-- Inverts each partition's baskets into tid lists: for each item, the indexes of the baskets that contain it.
-- Their lengths are the item counts, and both representations of a partition (bitmaps and projection) are built from them.

CREATE FUNCTION get_statistics_columns() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'row_count bigint, skipped_rows bigint, repeated_items bigint, basket_count bigint, empty_baskets bigint, '
       'oversized_baskets bigint, pair_count bigint, size_counts jsonb';

CREATE FUNCTION get_statistics_column_names() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'row_count, skipped_rows, repeated_items, basket_count, empty_baskets, oversized_baskets, pair_count, size_counts';

-- Maps each basket size to its number of baskets.
CREATE FUNCTION count_basket_sizes(sizes integer[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_object_agg(size, count) FROM (SELECT size, count(*) FROM (SELECT unnest(sizes)) s (size) GROUP BY size) counts
$$;

CREATE FUNCTION list_basket_sizes(tid_lists tid_list[]) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT count(*)::integer FROM (SELECT unnest(t.tids) FROM unnest(tid_lists) t) occurrences (tid) GROUP BY tid)
$$;

-- A query for (group_id, size, weight), where weight is one partition's number of baskets of that size. With taxonomy_level,
-- a size is a number of nodes at that level.
CREATE FUNCTION build_basket_sizes_sql(options options, source source_description) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('SELECT group_id, key::integer AS size, value::bigint AS weight '
                  'FROM run_query(%L) AS partitions (group_id integer, size_counts jsonb), jsonb_each(size_counts)',
                  format('SELECT g.group_id, %s FROM pg_temp.sqlmine_tid_lists p '
                         'JOIN (TABLE pg_temp.sqlmine_groups OFFSET 0) g ON %s',
                         CASE WHEN options.taxonomy_level IS NULL THEN 'p.size_counts'
                              ELSE 'sqlmine_internal.count_basket_sizes(sqlmine_internal.list_basket_sizes(p.tid_lists))' END,
                         build_group_join_condition(source)))
$$;

-- Partition p belongs to the task with index p % task_count, in which its local index is p / task_count.
CREATE FUNCTION build_local_partition_index_sql(plan execution_plan) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN plan.partition_count = task_count THEN '0::integer' ELSE render_sql(
        'hash / {{task_count}} % (({{partition_count}} + {{task_count}} - 1 - hash % {{task_count}}) / {{task_count}})',
        jsonb_build_object('task_count', task_count, 'partition_count', plan.partition_count)) END
    FROM cardinality(plan.task_ids) task_count
$$;

-- The expression reads the columns task_id and local_index, which is the local partition index.
CREATE FUNCTION build_partition_id_sql(plan execution_plan) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('local_index * %s + array_position(%L::integer[], task_id) - 1', cardinality(plan.task_ids), plan.task_ids)
$$;

-- With a taxonomy, returns the FROM item extended_lists, which adds the ancestors to the tid lists of item_lists.
CREATE FUNCTION build_ancestor_extension_sql(options options, source source_description) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN options.taxonomy IS NOT NULL THEN format(
        ', LATERAL sqlmine_internal.extend_with_ancestors(item_lists.items, item_lists.tid_lists, %s) extended_lists',
        build_ancestor_arrays_sql(options, source)) END;
END $$;

CREATE FUNCTION store_tid_lists(source source_description, plan execution_plan, source_rows_sql text, extra_columns text[],
                                tid_lists_sql text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_columns text := render_sql(
        'task_id integer, {{group_columns}} partition_id integer, {{statistics_columns}}, items {{item_array_type}}, '
        'counts integer[], tid_lists sqlmine_internal.tid_list[], labels text[] COLLATE "C" {{extra_columns}}',
        jsonb_build_object(
            'group_columns', list_group_definitions(source),
            'statistics_columns', get_statistics_columns(),
            'item_array_type', format_work_type(source.item, is_array => true),
            'extra_columns', ', ' || array_to_string(extra_columns, ', ')));
BEGIN
    IF (source.label).name IS NOT NULL THEN
        tid_lists_sql := format('SELECT * FROM (%s UNION ALL %s) tid_lists_and_labels', tid_lists_sql,
                                build_label_count_sql(source, source_rows_sql, cardinality(extra_columns)));
    END IF;
    PERFORM create_task_table(plan, 'tid_lists', v_columns);
    PERFORM fill_task_table(plan, 'tid_lists', v_columns, tid_lists_sql);
END $$;

CREATE FUNCTION invert_baskets(run run, baskets_sql text, source_rows_sql text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_group_columns text := list_group_names(run.source);
    c_attributes constant source_column[] := list_basket_attributes(run.source);
    c_attribute_definitions constant text[] := (SELECT array_agg(format('%s %s[] %s', name, type_sql, fast_collation))
                                                FROM unnest(c_attributes));
    c_has_values constant boolean := (run.source).line_value_sql IS NOT NULL;
    c_item_array_type constant text := format_work_type((run.source).item, is_array => true);
    c_extra_definitions constant text[] := c_attribute_definitions || CASE WHEN c_has_values
        THEN ARRAY['line_items ' || c_item_array_type, 'line_tids integer[]', 'line_values numeric[]'] END;
BEGIN
    PERFORM store_tid_lists(run.source, run.plan, source_rows_sql, c_extra_definitions, render_sql($q$
        SELECT task_id, {{group_columns}} {{partition_id}} AS partition_id, {{statistics_columns}}, {{tid_lists_alias}}.*,
               NULL::text[] COLLATE "C" AS labels {{attribute_columns}}
        FROM (SELECT task_id, {{group_columns}} local_index,
                     sum(row_count)::bigint AS row_count,
                     coalesce(sum(row_count) FILTER (WHERE is_skipped), 0)::bigint AS skipped_rows,
                     coalesce(sum((item_count - size)::integer) FILTER (WHERE NOT is_skipped), 0) AS repeated_items,
                     count(*) FILTER (WHERE is_mined) AS basket_count,
                     count(*) FILTER (WHERE is_mined AND size = 0) AS empty_baskets,
                     count(*) FILTER (WHERE NOT is_mined AND NOT is_skipped) AS oversized_baskets,
                     coalesce(sum(size::float8 * (size - 1) / 2) FILTER (WHERE is_mined), 0)::bigint AS pair_count,
                     sqlmine_internal.count_basket_sizes(array_agg(size) FILTER (WHERE is_mined)) AS size_counts,
                     array_agg(ROW(items)) FILTER (WHERE is_mined) AS baskets {{attribute_aggregates}}
              FROM (SELECT *, coalesce(cardinality(items), 0) AS size, NOT is_skipped {{size_filter}} AS is_mined,
                           {{local_partition_index}} AS local_index
                    FROM ({{baskets}}) baskets {{order_by_clause}}) partitioned_baskets
              GROUP BY task_id, {{group_columns}} local_index) partitions,
             LATERAL (SELECT array_agg(item), array_agg(cardinality(tids)), array_agg(ROW(tids)::sqlmine_internal.tid_list)
                      FROM (SELECT item, array_agg(tid) AS tids
                            FROM (SELECT unnest(items) AS item, ordinal::integer - 1 AS tid
                                  FROM ROWS FROM (unnest(partitions.baskets) AS (items {{item_array_type}}))
                                      WITH ORDINALITY AS basket (items, ordinal)) occurrences
                            GROUP BY item) by_item) item_lists (items, counts, tid_lists)
             {{ancestor_extension}} {{line_arrays}}$q$, jsonb_build_object(
        'group_columns', v_group_columns,
        'partition_id', build_partition_id_sql(run.plan),
        'statistics_columns', get_statistics_column_names(),
        'local_partition_index', build_local_partition_index_sql(run.plan),
        'baskets', baskets_sql,
        'attribute_columns', render_columns(c_attributes, ', {{name}}') || CASE WHEN c_has_values THEN ', lines.*' ELSE '' END,
        'attribute_aggregates', render_columns(c_attributes, ', array_agg({{name}}) FILTER (WHERE is_mined) AS {{name}}')
            || CASE WHEN c_has_values THEN ', array_agg(ROW(line_items, line_values)) FILTER (WHERE is_mined) AS basket_lines'
                    ELSE '' END,
        'line_arrays', CASE WHEN c_has_values THEN format($q$, LATERAL (
            SELECT array_agg(item), array_agg(tid), array_agg(coalesce(value, 0))
            FROM (SELECT unnest(items) AS item, unnest(line_values) AS value, ordinal::integer AS tid
                  FROM ROWS FROM (unnest(basket_lines) AS (items %s, line_values numeric[]))
                      WITH ORDINALITY AS basket (items, line_values, ordinal)) basket_lines
            WHERE item IS NOT NULL) lines (line_items, line_tids, line_values)$q$, c_item_array_type) END,
        'item_array_type', c_item_array_type,
        -- Sorted input is aggregated one partition at a time, which bounds memory usage.
        'order_by_clause', CASE WHEN (run.plan).partition_count > cardinality((run.plan).task_ids)
                                THEN format('ORDER BY task_id, %s local_index', v_group_columns) END,
        'size_filter', 'AND coalesce(cardinality(items), 0) <= ' || (run.options).max_basket_size,
        'tid_lists_alias', CASE WHEN (run.options).taxonomy IS NULL THEN 'item_lists' ELSE 'extended_lists' END,
        'ancestor_extension', build_ancestor_extension_sql(run.options, run.source))));
END $$;

-- The query returns one row per task and group, with a NULL partition_id, that counts each item's labels. It runs in the same
-- statement as the query for the tid lists, so both read the same snapshot of the source.
CREATE FUNCTION build_label_count_sql(source source_description, source_rows_sql text, extra_column_count integer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT task_id, {{group_columns}} NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
               array_agg(item), array_agg(label_count), NULL, array_agg(label) {{extra_nulls}}
        FROM (SELECT task_id, {{group_columns}} item, label, count(*)::integer AS label_count FROM ({{source_rows}}) source_rows
              WHERE label IS NOT NULL AND NOT {{is_null_basket}} GROUP BY task_id, {{group_columns}} item, label) by_label
        GROUP BY {{group_columns}} task_id$q$, jsonb_build_object(
        'group_columns', list_group_names(source),
        'source_rows', source_rows_sql,
        'is_null_basket', build_null_basket_condition(source),
        'extra_nulls', repeat(', NULL', extra_column_count)))
$$;
