-- Encodes each partition's frequent items, as bitmaps or as baskets.

CREATE FUNCTION encode_partitions(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant text :=
        'task_id integer, partition_id integer, group_id integer, basket_count bigint, data sqlmine_internal.partition';
    c_is_stored constant boolean := (run.plan).has_stored_partitions;
    c_tid_list_columns constant text := CASE WHEN c_is_stored THEN 'tid_list_texts, bitmaps' ELSE 'tid_lists' END;
    -- Each period has separate tid-lists, and a partition merges several periods.
    v_template text := CASE WHEN (run.options).period IS NULL
        THEN 'SELECT task_id, partition_id, group_id, basket_count, {{encoded_partition}} FROM ({{tid_lists}}) tid_lists'
        ELSE 'SELECT task_id, partition_id, group_id, sum(basket_count)::bigint, '
             'sqlmine_internal.merge_partitions(array_agg({{encoded_partition}})) '
             'FROM ({{tid_lists}} ORDER BY p.task_id, p.partition_id, g.group_id) tid_lists '
             'GROUP BY task_id, partition_id, group_id' END;
BEGIN
    PERFORM create_task_table(run.plan, 'partitions', c_columns);
    PERFORM fill_task_table(run.plan, 'partitions', c_columns, render_sql(v_template, jsonb_build_object(
        'encoded_partition', format('sqlmine_internal.%s(items, %s, basket_count, frequent_items, is_dense)',
                                    CASE WHEN c_is_stored THEN 'encode_stored_partition' ELSE 'encode_partition' END,
                                    c_tid_list_columns),
        'tid_lists', render_sql($q$
            SELECT p.task_id, p.partition_id, g.group_id, p.basket_count, p.items, {{tid_list_columns}},
                   g.items AS frequent_items, g.is_dense
            FROM pg_temp.sqlmine_tid_lists p
            JOIN {{groups}} ON {{join_condition}}
            WHERE {{task_filter}} AND p.basket_count > 0$q$,
            jsonb_build_object(
                'task_filter', build_task_filter(run.plan, 'p.task_id'),
                'groups', broadcast_dictionaries(run.source, run.plan, 'item_count > 1 AND class_count > 0'),
                'tid_list_columns', c_tid_list_columns,
                'join_condition', build_group_join_condition(run.source))))));
END $$;

-- A FROM item "g" for a task query, with the group columns, group_id, is_dense and items of the groups that satisfy condition.
CREATE FUNCTION broadcast_dictionaries(source source_description, plan execution_plan, condition text) RETURNS text
LANGUAGE sql AS $$
    SELECT format('%s g (%s)',
                  broadcast_rows(plan, format('SELECT %s FROM pg_temp.sqlmine_groups WHERE %s', column_names, condition),
                                 source.group_by || ARRAY[
                                     make_column('integer'), make_column('boolean'),
                                     make_column((source.item).type_sql || '[]', (source.item).fast_collation)]),
                  column_names)
    FROM concat(list_group_names(source), 'group_id, is_dense, items') column_names
$$;
