-- Aggregates the tid lists on the coordinator: the groups, the count of each item, and the input statistics of the run log.

CREATE FUNCTION count_dictionary(run run) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_dictionary(run), count_groups(run.source), count_group_items(run.source);
    PERFORM look_up_item_labels(run.source) WHERE (run.source).label_query IS NOT NULL;
END $$;

-- Returns the number of rows read.
CREATE FUNCTION count_input(run run) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    v_row_count bigint;
BEGIN
    PERFORM count_dictionary(run);
    v_row_count := log_input(run.source, run.plan);
    IF (run.options).taxonomy IS NOT NULL THEN
        PERFORM warn_about_uncategorized_items();
    END IF;
    RETURN v_row_count;
END $$;

-- The term for a basket in messages and in the run log's keys.
CREATE FUNCTION get_basket_noun(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN (source.event_time).name IS NULL THEN 'basket' ELSE 'sequence' END
$$;

-- A query for each item's most frequent label. relation contains tid lists or stored partitions.
CREATE FUNCTION build_top_labels_sql(relation text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format($q$
        SELECT DISTINCT ON (item) item, label
        FROM (SELECT unnest(items) AS item, unnest(labels) AS label, unnest(counts) AS label_count
              FROM %s WHERE row_count IS NULL) label_counts
        GROUP BY item, label
        ORDER BY item, sum(label_count) DESC, label$q$, relation)
$$;

-- Fills pg_temp.sqlmine_items.
CREATE FUNCTION count_group_items(source source_description) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    v_item_type text := format_work_type(source.item);
BEGIN
    EXECUTE render_sql($q$
        INSERT INTO pg_temp.sqlmine_items
        SELECT counts.*, {{label}}
        FROM run_query({{count_query:literal}}) AS counts (group_id integer, item {{item_type}}, count bigint)
        {{label_join}}$q$, jsonb_build_object(
        'label', CASE WHEN (source.label).name IS NULL THEN 'NULL' ELSE 'labels.label' END,
        'count_query', format($q$
            SELECT group_id, item, sum(count)
            FROM (SELECT g.group_id, unnest(p.items) AS item, unnest(p.counts) AS count
                  FROM pg_temp.sqlmine_tid_lists p JOIN (TABLE pg_temp.sqlmine_groups OFFSET 0) g ON %s
                  WHERE p.basket_count > 0) partition_counts
            GROUP BY group_id, item$q$, build_group_join_condition(source)),
        'item_type', v_item_type,
        'label_join', CASE WHEN (source.label).name IS NOT NULL THEN format(
            'LEFT JOIN run_query(%L) AS labels (item %s, label text) ON ARRAY[labels.item] = ARRAY[counts.item]',
            build_top_labels_sql('pg_temp.sqlmine_tid_lists'), v_item_type) END));
END $$;

CREATE FUNCTION has_group_dependent_rules(options options, source source_description) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT cardinality(source.group_by) > 0 OR options.correction = 'bonferroni'
$$;

CREATE FUNCTION log_input_statistics(source source_description, plan execution_plan, statistics jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM update_run_log(jsonb_build_object('input', statistics, 'partitions', plan.partition_count));
    PERFORM emit_warning(format('skipped %s rows that have no %s', format_count(value::numeric),
                                concat(substr(key, 14), CASE WHEN source.hashed_column_count > 0 THEN ' or no customer' END)))
    FROM jsonb_each(statistics) WHERE key LIKE 'rows\_without\_%' AND value <> '0';
END $$;

CREATE FUNCTION log_input(source source_description, plan execution_plan) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    v_basket_noun text := get_basket_noun(source);
    v_statistics jsonb;
BEGIN
    EXECUTE render_sql($q$
        SELECT jsonb_build_object('rows', coalesce(sum(row_count), 0), '{{basket_noun}}s', coalesce(sum(basket_count), 0),
                                  'rows_without_{{basket_noun}}', coalesce(sum(skipped_rows), 0), {{extra_statistics}})
        FROM pg_temp.sqlmine_tid_lists$q$, jsonb_build_object(
        'basket_noun', v_basket_noun,
        'extra_statistics', CASE v_basket_noun
            WHEN 'sequence' THEN $q$'rows_without_time', coalesce(sum(null_time_row_count), 0)$q$
            ELSE $q$'empty_baskets', coalesce(sum(empty_baskets), 0), 'repeated_items', coalesce(sum(repeated_items), 0),
                    'oversized_baskets', coalesce(sum(oversized_baskets), 0)$q$ END))
    INTO v_statistics;
    v_statistics := v_statistics || jsonb_build_object('items', CASE cardinality(source.group_by)
        WHEN 0 THEN (SELECT count(*) FROM pg_temp.sqlmine_items)
        ELSE (SELECT count(DISTINCT item) FROM pg_temp.sqlmine_items) END);
    PERFORM log_input_statistics(source, plan, v_statistics);
    PERFORM log_stage('read', format('read %s rows: %s %ss of %s items',
        format_count((v_statistics -> 'rows')::numeric), format_count((v_statistics -> (v_basket_noun || 's'))::numeric),
        v_basket_noun, format_count((v_statistics -> 'items')::numeric)));
    RETURN (v_statistics -> 'rows')::bigint;
END $$;

-- For a run that builds no tid lists: fills pg_temp.sqlmine_items from a query for (group_id, item, count, label).
CREATE FUNCTION load_items(source source_description, query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_items_table(source);
    EXECUTE 'INSERT INTO pg_temp.sqlmine_items ' || query;
    PERFORM look_up_item_labels(source) WHERE source.label_query IS NOT NULL;
END $$;
