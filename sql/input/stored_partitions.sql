-- The stored form of tid lists, for prepared baskets and for the refresh state. It uses no sqlmine type: the tid lists are text.
-- It includes the bitmaps of the more frequent items, which are slow to rebuild. A row with a NULL row_count counts labels.

CREATE FUNCTION get_stored_partition_columns(item_array_type text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format('partition_hash integer, %s, items %s, counts integer[], tid_lists text[], bitmaps varbit[], '
                  'labels text[] COLLATE "C"', get_statistics_columns(), item_array_type)
$$;

CREATE FUNCTION parse_tid_lists(tid_lists text[]) RETURNS tid_list[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY(SELECT ROW(tid_list_text::integer[])::tid_list FROM unnest(tid_lists) tid_list_text);

CREATE FUNCTION serialize_tid_lists(tid_lists tid_list[], basket_count bigint, OUT tid_list_texts text[], OUT bitmaps varbit[])
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
    SELECT array_agg(t.tids::text),
           array_agg(CASE WHEN cardinality(t.tids) >= 2 + basket_count / 400
                          THEN make_bitmap(t.tids, basket_count::integer) END)
    FROM unnest(tid_lists) t
$$;

-- A task query for the run's tid lists in the stored form. key_columns ends with partition_hash.
CREATE FUNCTION build_serialized_partitions_sql(plan execution_plan, key_columns text, extra_columns text DEFAULT '')
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT {{key_columns}}, {{statistics}}, items, counts, serialized.*, labels {{extra_columns}}
        FROM pg_temp.sqlmine_tid_lists, LATERAL sqlmine_internal.serialize_tid_lists(tid_lists, basket_count) serialized
        WHERE {{task_filter}}$q$, jsonb_build_object(
        'key_columns', key_columns, 'extra_columns', extra_columns, 'statistics', get_statistics_column_names(),
        'task_filter', build_task_filter(plan, 'task_id')))
$$;

-- Replaces the run's tid lists with a view of stored partitions. relation must have the columns task_id and partition_id.
CREATE FUNCTION attach_stored_partitions(relation text, group_columns text DEFAULT '') RETURNS void
LANGUAGE sql AS $$
    SELECT create_work_view('tid_lists', render_sql($q$
        SELECT task_id, {{group_columns}} CASE WHEN row_count IS NOT NULL THEN partition_id END AS partition_id, {{statistics}},
               items, counts, parse_tid_lists(tid_lists) AS tid_lists, labels, tid_lists AS tid_list_texts, bitmaps
        FROM {{relation}} stored_partitions$q$,
        jsonb_build_object('group_columns', group_columns, 'statistics', get_statistics_column_names(), 'relation', relation)))
$$;
