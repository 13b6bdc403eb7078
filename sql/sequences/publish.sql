-- Publishes each pattern as JSON and as text, and the rules.

-- Fills pg_temp.sqlmine_patterns with the JSON and the text of each (group_id, item_ids) of patterns_sql.
CREATE FUNCTION store_pattern_texts(source source_description, patterns_sql text) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    PERFORM create_temporary_table('patterns', format($q$AS
        WITH dictionary AS (
            SELECT g.group_id, item_id, to_jsonb(frequent_item) AS item_json,
                   coalesce(label, frequent_item::text) COLLATE "default" AS item_name,
                   row_number() OVER (ORDER BY frequent_item %s) AS item_rank
            FROM (SELECT group_id, unnest(items), generate_subscripts(items, 1) FROM pg_temp.sqlmine_groups)
                g (group_id, frequent_item, item_id)
            LEFT JOIN pg_temp.sqlmine_items i ON i.group_id = g.group_id AND ARRAY[item] = ARRAY[frequent_item]
        ), dictionary_arrays AS (
            SELECT group_id, array_agg(item_json::text ORDER BY item_id) AS item_jsons,
                   array_agg(item_name ORDER BY item_id) AS item_names,
                   array_agg(item_rank::integer ORDER BY item_id) AS item_ranks
            FROM dictionary GROUP BY group_id
        )
        SELECT group_id, formatted.*
        FROM dictionary_arrays
        JOIN (SELECT group_id, array_agg(ROW(item_ids)::tid_list) AS patterns FROM (%s) p GROUP BY 1) lists USING (group_id),
             format_patterns(patterns, item_jsons, item_names, item_ranks) formatted$q$,
        (source.item).declared_collation, patterns_sql));
END $$;

CREATE FUNCTION publish_sequences(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    PERFORM count_sequential_rules(run);
    PERFORM store_pattern_texts(run.source, $q$
        SELECT group_id, item_ids FROM pg_temp.sqlmine_sequential_patterns WHERE is_selected
        UNION SELECT group_id, antecedent FROM pg_temp.sqlmine_sequential_rules
        UNION SELECT group_id, consequent FROM pg_temp.sqlmine_sequential_rules$q$);
    IF publish_result(run, 'sequences', format($q$
        SELECT %s pattern, cardinality(item_ids) AS size, count, count / basket_count::float8 AS support,
               jsonb_array_length(pattern) AS elements, text
        FROM pg_temp.sqlmine_sequential_patterns JOIN pg_temp.sqlmine_patterns USING (group_id, item_ids)
        JOIN pg_temp.sqlmine_groups g USING (group_id) WHERE is_selected %s$q$, build_group_columns_sql(run.source),
        CASE WHEN selects_distinct_patterns(run.options)
             THEN 'ORDER BY group_id, count * (cardinality(item_ids) - 1) DESC, text' END)) = 0 THEN
        PERFORM warn_about_no_itemsets(run);
    END IF;
    PERFORM publish_result(run, 'rules', build_sequential_rules_sql(run.options, run.source));
    PERFORM empty_stale_result(run, 'matches');
END $$;

-- The last three arguments are indexed by item id, and item_ranks is the sort order of the items.
CREATE FUNCTION format_patterns(patterns tid_list[], item_jsons text[], item_names text[], item_ranks integer[])
RETURNS TABLE (item_ids integer[], pattern jsonb, text text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_arrow constant text := get_arrow();
    v_element integer[];
    v_item_id integer;
    v_json text;
    v_index integer;
BEGIN
    FOR pattern_index IN 1 .. cardinality(patterns) LOOP
        item_ids := patterns[pattern_index].tids;
        v_json := '';
        text := NULL;
        v_index := 1;
        WHILE v_index <= cardinality(item_ids) LOOP
            v_element := ARRAY[item_ids[v_index]];
            v_index := v_index + 1;
            WHILE item_ids[v_index] < 0 LOOP
                v_element := v_element || -item_ids[v_index];
                v_index := v_index + 1;
            END LOOP;
            IF cardinality(v_element) > 1 THEN
                v_element := ARRAY(SELECT item_id FROM unnest(v_element) item_id ORDER BY item_ranks[item_id]);
            END IF;
            FOREACH v_item_id IN ARRAY v_element LOOP
                v_json := v_json || CASE v_item_id WHEN v_element[1] THEN '],[' ELSE ',' END || item_jsons[v_item_id];
                text := coalesce(text || CASE v_item_id WHEN v_element[1] THEN c_arrow ELSE ' + ' END, '')
                        || item_names[v_item_id];
            END LOOP;
        END LOOP;
        pattern := ('[' || substr(v_json, 3) || ']]')::jsonb;
        RETURN NEXT;
    END LOOP;
END $$;
