-- Reads a table that prepare_baskets wrote. It has the columns of the stored form, where partition_hash is the partition id,
-- then the group columns g1, g2, ... and the arrays b1, b2, ... of each tid's basket id.
-- Its metadata key source_columns has the original column names.

CREATE FUNCTION is_prepared_table(relation regclass) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT get_declared_kind(relation) IS NOT DISTINCT FROM 'prepared'
$$;

CREATE FUNCTION get_prepared_metadata(relation regclass) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    c_metadata constant jsonb := get_result_metadata(relation);
BEGIN
    PERFORM raise_error('unusable result', format('the prepared baskets %s have no metadata', relation),
                        'Restore the table with its comments, or call prepare_baskets again with replace.')
    WHERE c_metadata -> 'source_columns' IS NULL;
    RETURN c_metadata;
END $$;

-- Returns relation or, for prepared baskets, the source that they were read from: NULL if that was a file or is gone.
CREATE FUNCTION find_original_source(relation regclass) RETURNS regclass
LANGUAGE sql AS $$
    SELECT CASE WHEN is_prepared_table(relation) THEN (get_result_options(relation) ->> 'source')::oid::regclass ELSE relation END
$$;

-- The column that identifies a basket that was prepared from an array column with no basket id.
CREATE FUNCTION get_basket_number_column() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'sqlmine_basket_number';

-- Adds the column options of a prepared source. A routine that has no group_by reads all groups together.
CREATE FUNCTION inherit_prepared_options(routine text, raw_options jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    c_source constant regclass := (raw_options ->> 'source')::oid;
    v_column_options jsonb;
BEGIN
    IF NOT is_prepared_table(c_source) OR NOT raw_options ? 'basket' THEN
        RETURN raw_options;
    END IF;
    PERFORM require_option(raw_options ->> 'period' IS NULL, 'period', raw_options ->> 'period',
                           'omitted for prepared baskets; refresh their output, and then mine them again');
    v_column_options := jsonb_build_object('basket', get_basket_number_column())
                        || (get_prepared_metadata(c_source) -> 'options');
    IF raw_options ->> 'label_source' IS NOT NULL THEN
        v_column_options := v_column_options || jsonb_build_object('label', raw_options -> 'label');
    END IF;
    PERFORM require_option(raw_options ->> option = v_column_options ->> option IS TRUE, option, raw_options ->> option,
                           format('omitted, because %s was prepared with %s', c_source,
                                  coalesce(format('%s => %L', option, v_column_options ->> option), 'no ' || option)))
    FROM unnest('{basket, item, label, group_by}'::text[]) option WHERE raw_options ->> option IS NOT NULL;
    RETURN raw_options || (
        SELECT jsonb_object_agg(option, v_column_options -> option) FROM unnest('{basket, item, label, group_by}'::text[]) option
        WHERE raw_options ? option AND (option <> 'group_by' OR routine <> 'compare' OR raw_options ->> 'groups' IS NOT NULL));
END $$;

-- Returns relation or, for prepared baskets, a work view with one row per basket and item, and the original column names.
CREATE FUNCTION resolve_source_relation(relation regclass) RETURNS regclass
LANGUAGE plpgsql AS $$
DECLARE
    c_view_name constant text := 'prepared_' || relation::oid;
    v_names jsonb;
BEGIN
    IF NOT is_prepared_table(relation) THEN
        RETURN relation;
    ELSIF get_work_table(c_view_name) IS NOT NULL THEN
        RETURN get_work_table(c_view_name)::regclass;
    END IF;
    v_names := get_prepared_metadata(relation) -> 'source_columns';
    -- The outer join retains the empty baskets. As a FULL JOIN it cannot be planned as a nested loop.
    PERFORM create_work_view(c_view_name, render_sql($q$
        SELECT {{basket_columns}} {{group_columns}} basket_items.item AS {{item:identifier}} {{label_column}}
        FROM {{relation}} p
        CROSS JOIN LATERAL (
            SELECT * FROM (SELECT {{basket_ids}} generate_series(0, p.basket_count::integer - 1) AS tid) baskets
            FULL JOIN (SELECT item, unnest(tids::integer[]) AS tid
                       FROM (SELECT unnest(p.items), unnest(p.tid_lists)) item_tid_lists (item, tids)) occurrences USING (tid)
        ) basket_items {{label_join}}
        WHERE p.basket_count > 0$q$, jsonb_build_object(
        'relation', relation,
        'item', v_names ->> 'item',
        'basket_columns', coalesce(
            (SELECT string_agg(format('basket_items.b%s AS %I, ', ordinality, name), '')
             FROM jsonb_array_elements_text(v_names -> 'basket') WITH ORDINALITY names (name)),
            format('p.partition_hash::bigint << 32 | tid AS %I, ', get_basket_number_column())),
        'basket_ids', (SELECT string_agg(format('unnest(p.b%s) AS b%s, ', index, index), '')
                       FROM generate_series(1, jsonb_array_length(v_names -> 'basket')) index),
        'group_columns', (SELECT string_agg(format('p.g%s AS %I, ', ordinality, name), '')
                          FROM jsonb_array_elements_text(v_names -> 'group_by') WITH ORDINALITY names (name)
                          WHERE NOT v_names -> 'basket' ? name),
        'label_column', CASE WHEN NOT (v_names -> 'basket' || (v_names -> 'group_by') || (v_names -> 'item'))
                                      ? (v_names ->> 'label')
                             THEN format(', labels.label AS %I', v_names ->> 'label') END,
        'label_join', CASE WHEN v_names ? 'label' THEN format(
            'LEFT JOIN (%s) labels ON ARRAY[labels.item] = ARRAY[basket_items.item]',
            build_top_labels_sql(relation::text)) END)));
    RETURN get_work_table(c_view_name)::regclass;
END $$;

-- Whether the run can mine the stored partitions as they are. Any other run reads the view of resolve_source_relation.
CREATE FUNCTION can_attach_prepared_baskets(options options, source source_description) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF source.relation IS DISTINCT FROM get_work_table('prepared_' || options.source::oid)::regclass THEN
        RETURN false;
    END IF;
    RETURN num_nonnulls(options.taxonomy, options.max_basket_size, options.partitions, (source.event_time).name) = 0
           AND NOT coalesce(source.keeps_basket_ids, false)
           AND options.group_by IS NOT DISTINCT FROM get_prepared_metadata(options.source) #>> '{options, group_by}';
END $$;

-- Copies the stored partitions to the tasks in one statement, so that a concurrent refresh cannot affect the run.
CREATE FUNCTION attach_prepared_baskets(run run) RETURNS execution_plan
LANGUAGE plpgsql AS $$
DECLARE
    c_group_columns constant text := list_group_names(run.source);
    v_row_count bigint;
    v_partition_count integer;
    v_plan execution_plan;
BEGIN
    EXECUTE format('SELECT coalesce(sum(row_count), 0), coalesce(max(partition_hash), 0) + 1 FROM %s', (run.options).source)
    INTO v_row_count, v_partition_count;
    v_plan := create_task_table(
        create_execution_plan(compute_weighted_row_count(run.source, v_row_count), NULL), 'stored_partitions',
        concat('task_id integer, ', list_group_definitions(run.source),
               get_stored_partition_columns(format_work_type((run.source).item, is_array => true))));
    v_plan.has_stored_partitions := true;
    v_plan.row_count := v_row_count;
    v_plan.partition_count := v_partition_count;
    PERFORM insert_as_caller(v_plan, 'stored_partitions', render_sql(
        'SELECT {{task_id}} AS task_id, {{group_columns}} partition_hash, {{statistics}}, items, counts, tid_lists, bitmaps, '
        'labels FROM {{relation}}',
        jsonb_build_object('task_id', build_task_id_sql(v_plan, 'partition_hash'), 'group_columns', c_group_columns,
                           'statistics', get_statistics_column_names(), 'relation', (run.options).source)));
    PERFORM attach_stored_partitions('(SELECT *, partition_hash AS partition_id FROM pg_temp.sqlmine_stored_partitions)',
                                     c_group_columns);
    RETURN v_plan;
END $$;
