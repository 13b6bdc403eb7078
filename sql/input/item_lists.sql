-- The options that list items. Their values are text, and are parsed as the item column's type.

CREATE FUNCTION build_item_array_sql(source source_description, items text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT quote_literal(items) || format('::%s[]', (source.item).type_sql)
$$;

CREATE FUNCTION build_membership_sql(source source_description, items text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('ARRAY[item] IN (SELECT ARRAY[listed_item %s] FROM unnest(', (source.item).fast_collation)
           || build_item_array_sql(source, items) || ') listed_item)'
$$;

CREATE FUNCTION warn_about_missing_items(options options, option_name text, missing_items text[]) RETURNS void
LANGUAGE sql AS $$
    SELECT emit_warning(
        format('%s names %s, which the %s', option_name, format_name_list(missing_items),
               CASE options.routine WHEN 'derive_rules' THEN 'itemsets do not contain' ELSE 'source does not contain' END)
        || CASE WHEN options.label IS NULL THEN '' ELSE '; specify items, not their labels' END)
    WHERE missing_items <> '{}'
$$;

-- Removes the values that are invalid for the item type, such as "milk" for integer items.
CREATE FUNCTION filter_parsable_items(options options, source source_description, option_name text, items text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    v_item text;
    v_unparsable_items text[] := '{}'::text[];
BEGIN
    FOREACH v_item IN ARRAY coalesce(items, '{}') LOOP
        BEGIN
            EXECUTE 'SELECT ' || build_item_array_sql(source, ARRAY[v_item]);
        EXCEPTION WHEN data_exception OR check_violation THEN
            v_unparsable_items := v_unparsable_items || v_item;
            items := array_remove(items, v_item);
        END;
    END LOOP;
    PERFORM warn_about_missing_items(options, option_name, v_unparsable_items);
    RETURN items;
END $$;

CREATE FUNCTION parse_item_options(options options, source source_description) RETURNS options
LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_populate_record(options, (
        SELECT coalesce(jsonb_object_agg(option, filter_parsable_items(options, source, option, items)), '{}')
        FROM list_item_options(options)));
END $$;

CREATE FUNCTION check_listed_items(options options, source source_description, option_name text, items text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_missing_items text[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT item::text FROM (SELECT unnest(%s) %s EXCEPT SELECT item FROM pg_temp.sqlmine_items) '
                   'missing_items (item) ORDER BY 1)', build_item_array_sql(source, items), (source.item).fast_collation)
    INTO v_missing_items;
    PERFORM warn_about_missing_items(options, option_name, v_missing_items);
END $$;

CREATE FUNCTION check_item_options(options options, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM check_listed_items(options, source, option, items) FROM list_item_options(options);
END $$;

-- Filters pg_temp.sqlmine_items. Required items get the lowest item ids, so the search needs only their prefix classes.
CREATE FUNCTION apply_item_options(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
BEGIN
    PERFORM check_item_options(run.options, run.source);
    IF c_options.exclude IS NOT NULL THEN
        EXECUTE 'DELETE FROM pg_temp.sqlmine_items WHERE ' || build_membership_sql(run.source, c_options.exclude);
    END IF;
    IF c_options.max_item_support IS NOT NULL THEN
        DELETE FROM pg_temp.sqlmine_items i USING pg_temp.sqlmine_groups g
        WHERE g.group_id = i.group_id AND i.count > c_options.max_item_support * g.basket_count;
    END IF;
    -- Unless keep is 'all', an item in neither antecedent_in nor consequent_in still affects which itemsets are closed.
    IF c_options.antecedent_in IS NOT NULL AND c_options.consequent_in IS NOT NULL AND c_options.keep = 'all' THEN
        EXECUTE 'DELETE FROM pg_temp.sqlmine_items WHERE NOT '
            || build_membership_sql(run.source, c_options.antecedent_in || c_options.consequent_in);
    END IF;
    IF get_required_items(c_options) IS NOT NULL THEN
        EXECUTE 'UPDATE pg_temp.sqlmine_items SET is_required = '
            || build_membership_sql(run.source, get_required_items(c_options)) || ' WHERE true';
        PERFORM store_conditional_counts(run) WHERE ((run.source).event_time).name IS NULL;
    END IF;
END $$;

-- An item can occur in a result only if it is frequent among the baskets that contain a required item.
CREATE FUNCTION store_conditional_counts(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_columns text := 'group_id integer, item ' || format_work_type((run.source).item) || ', count bigint';
BEGIN
    UPDATE pg_temp.sqlmine_items SET conditional_count = 0 WHERE true;
    EXECUTE format($q$
        UPDATE pg_temp.sqlmine_items i SET conditional_count = totals.count
        FROM (SELECT group_id, item, sum(count) AS count FROM run_query(%L) AS counts (%s) GROUP BY group_id, item) totals
        WHERE totals.group_id = i.group_id AND ARRAY[totals.item] = ARRAY[i.item]$q$,
        build_task_query(run.plan, render_sql($q$
            SELECT g.group_id, counts.item, counts.count
            FROM pg_temp.sqlmine_tid_lists p JOIN (TABLE pg_temp.sqlmine_groups OFFSET 0) g ON {{group_join_condition}},
                 LATERAL sqlmine_internal.count_conditional_support(p.items, p.tid_lists, {{required_items}}) counts
            WHERE {{task_filter}} AND p.basket_count > 0$q$, jsonb_build_object(
            'task_filter', build_task_filter(run.plan, 'p.task_id'),
            'group_join_condition', build_group_join_condition(run.source),
            'required_items', build_item_array_sql(run.source, get_required_items(run.options)))), v_columns),
        v_columns);
END $$;

CREATE FUNCTION count_conditional_support(items anyarray, tid_lists tid_list[], required_items anyarray)
RETURNS TABLE (item anyelement, count bigint)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_nestloop = off AS $$
    WITH item_tid_lists AS (SELECT unnest(items) AS item, unnest(tid_lists) AS tid_list)
    SELECT item, count(*)
    FROM (SELECT item, unnest((tid_list).tids) AS tid FROM item_tid_lists) occurrences
    WHERE (tid IN (SELECT unnest((tid_list).tids) FROM item_tid_lists
                   WHERE ARRAY[item] IN (SELECT ARRAY[unnest(required_items)]))) IS TRUE
    GROUP BY item
$$;
