-- Counts and publishes the related items of each item.

-- Fills pg_temp.sqlmine_listed_items with every item of every group. Those that are not in the dictionary get negative item ids.
CREATE FUNCTION store_listed_items(source source_description) RETURNS void
LANGUAGE plpgsql SET default_statistics_target = 1 AS $$
BEGIN
    PERFORM create_shared_table('listed_items', format(
        'group_id integer, item_id integer, sort_rank integer, count bigint, basket_count bigint, item %s, label text',
        format_column_type(source.item)));
    EXECUTE format($q$
        INSERT INTO pg_temp.sqlmine_listed_items
        SELECT group_id, coalesce(item_id, -sort_rank), sort_rank, count, basket_count, item, label
        FROM (SELECT i.*, item_id, (row_number() OVER (ORDER BY i.group_id, i.item %s))::integer AS sort_rank
              FROM pg_temp.sqlmine_items i
              LEFT JOIN (SELECT group_id, unnest(items) AS item, generate_subscripts(items, 1) AS item_id
                         FROM pg_temp.sqlmine_groups) dictionary
                ON dictionary.group_id = i.group_id AND ARRAY[dictionary.item] = ARRAY[i.item]) items
        JOIN pg_temp.sqlmine_groups USING (group_id)$q$, (source.item).declared_collation);
    -- Without statistics, the planner sizes each hash table for millions of rows.
    EXECUTE format('ANALYZE %s (group_id, item_id)', get_work_table('listed_items'));
END $$;

-- Fills pg_temp.sqlmine_related_pairs with rows that include each item's list_length highest ranked pairs.
CREATE FUNCTION count_related_pairs(run run, list_length integer) RETURNS void
LANGUAGE plpgsql SET default_statistics_target = 1 AS $$
DECLARE
    c_columns constant text := 'group_id integer, item_id integer, related_id integer, pair_count integer';
    v_uses_bitmaps boolean;
BEGIN
    PERFORM set_thresholds(run.options), encode_items(run.options);
    PERFORM reset_frequent_itemsets(), set_representation(uses_bitmaps => false);  -- the kernel reads lists of item ids
    PERFORM plan_algorithm(run.options, run.plan), encode_partitions(run), store_listed_items(run.source);
    PERFORM log_stage('encode', 'ranking the co-occurring items of each item');
    SELECT coalesce(bool_and(prefers_basket_bitmaps(basket_count, item_count, (SELECT sum(n) FROM unnest(item_counts) n),
                                                    pair_count)), false)
    INTO v_uses_bitmaps FROM pg_temp.sqlmine_groups;
    PERFORM create_temporary_table('related_pairs', format('AS SELECT * FROM run_query(%L) AS pairs (%s)',
        build_task_query(run.plan, render_sql($q$
            WITH dictionaries AS MATERIALIZED (
                SELECT group_id, basket_count, array_agg(count ORDER BY item_id) AS item_counts,
                       array_agg(sort_rank ORDER BY item_id) AS sort_ranks
                FROM pg_temp.sqlmine_listed_items WHERE item_id > 0 GROUP BY group_id, basket_count)
            SELECT group_id, item_id, unnest(related_item_ids), unnest(pair_counts)
            FROM ({{work_units}}) work_unit JOIN dictionaries USING (group_id),
                 LATERAL sqlmine_internal.rank_co_occurring_items(work_unit.data, {{search_parameters}}, {{uses_bitmaps}},
                     {{list_length}}, {{rank_by:literal}}, basket_count, item_counts, sort_ranks) ranked$q$,
            jsonb_build_object(
                'work_units', build_work_units(run.plan, includes_all_items => v_uses_bitmaps),
                'search_parameters', build_search_parameters_sql(run.options, 'work_unit.min_count', 0, 'work_unit'),
                'uses_bitmaps', v_uses_bitmaps, 'list_length', list_length, 'rank_by', (run.options).rank_by)), c_columns),
        c_columns));
    EXECUTE format('ANALYZE %s', get_work_table('related_pairs'));
    PERFORM log_stage('count', 'counted the pairs');
END $$;

-- A FROM item of the counted pairs, in which "base" is the item and "related" the other one.
CREATE FUNCTION build_related_pairs_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN $q$pg_temp.sqlmine_related_pairs p JOIN pg_temp.sqlmine_listed_items base USING (group_id, item_id)
    JOIN pg_temp.sqlmine_listed_items related ON (related.group_id, related.item_id) = (p.group_id, p.related_id)$q$;

-- A query for the candidates of each list, with the columns that build_related_items_sql reads.
CREATE FUNCTION build_own_candidates_sql(options options) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT format($q$
        SELECT p.*, related.sort_rank,
               compute_pair_score(%L, pair_count, base.count, related.count, base.basket_count) AS score
        FROM %s$q$, options.rank_by, build_related_pairs_sql())
$$;

-- candidates_sql returns (group_id, item_id, related_id, pair_count, sort_rank, score). pair_count is NULL for a borrowed pair.
-- With the option fallback, a list with fewer than per_item candidates is padded with its group's most frequent items.
CREATE FUNCTION build_related_items_sql(options options, source source_description, candidates_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        SELECT {{group_columns}} l.item, related.item AS related, l.rank, l.pair_count::bigint AS count,
               l.pair_count / l.count::float8 AS confidence,
               l.pair_count::float8 * related.basket_count / (l.count::float8 * related.count) AS lift,
               l.rank > l.candidate_count AS is_fallback, l.count AS item_count {{label_columns}} {{borrowing_columns}}
        FROM (SELECT group_id, item, label, count, candidate_count, unnest(item_ids) AS item_id,
                     unnest(pair_counts) AS pair_count, unnest(scores) AS score, generate_subscripts(item_ids, 1) AS rank
              FROM (SELECT group_id, item, label, count, coalesce(cardinality(related_ids), 0) AS candidate_count,
                           pair_counts[: {{per_item}}], scores[: {{per_item}}],
                           (CASE WHEN cardinality(related_ids) >= {{per_item}} THEN related_ids ELSE related_ids || ARRAY(
                                SELECT fallback_id FROM (SELECT unnest(fallback_ids)) ids (fallback_id)
                                WHERE fallback_id <> ALL (related_ids || item_id)) END)[: {{per_item}}] AS item_ids
                    FROM pg_temp.sqlmine_listed_items
                    JOIN (SELECT group_id, (array_agg(item_id ORDER BY count DESC, sort_rank))[: {{fallback_count}}]
                          FROM pg_temp.sqlmine_listed_items GROUP BY group_id) bestsellers (group_id, fallback_ids)
                        USING (group_id)
                    LEFT JOIN (SELECT group_id, item_id, array_agg(related_id) AS related_ids,
                                      array_agg(pair_count) AS pair_counts, {{scores}} AS scores
                               FROM (SELECT * FROM ({{candidates}}) c ORDER BY item_id, group_id, score DESC, sort_rank) sorted
                               GROUP BY item_id, group_id) lists USING (group_id, item_id)
                    ORDER BY sort_rank OFFSET 0) lists) l
        JOIN pg_temp.sqlmine_listed_items related USING (group_id, item_id) {{group_join}}$q$, jsonb_build_object(
        'group_columns', build_group_columns_sql(source), 'candidates', candidates_sql, 'per_item', options.per_item,
        'fallback_count', (options.per_item + 1) * options.fallback::integer,
        'scores', CASE WHEN options.group_by IS NULL THEN 'NULL::float8[]' ELSE 'array_agg(score)' END,
        'group_join', CASE WHEN options.group_by IS NOT NULL THEN 'JOIN pg_temp.sqlmine_groups g USING (group_id)' END,
        'borrowing_columns', CASE WHEN options.group_by IS NOT NULL
                                  THEN ', l.pair_count IS NULL AND l.rank <= l.candidate_count AS is_borrowed, l.score' END,
        'label_columns', CASE WHEN has_labels(source) THEN ', l.label AS item_label, related.label AS related_label' END))
$$;

CREATE FUNCTION report_fallback_share(result_table regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_share float8;
BEGIN
    EXECUTE format('SELECT avg(is_fallback::integer::float8) FROM %s', result_table) INTO v_share;
    PERFORM log_plan(jsonb_build_object('fallback_share', v_share));
    PERFORM emit_warning(format('%s%% of the rows are bestsellers that pad short lists; fallback => false omits them',
                                round(v_share * 100)))
    WHERE v_share >= 0.005;
END $$;

-- Before the rows are replaced: drops the index of create_related_key, if the group columns have changed.
CREATE FUNCTION drop_related_key(output output_target, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_table constant regclass := find_relation(get_result_table_name(output, 'related'));
    v_constraint text;
BEGIN
    FOR v_constraint IN
        SELECT conname FROM pg_constraint WHERE conrelid = c_table AND contype IN ('p', 'u')
           AND conname::text ~ '(_pkey|^sqlmine_key_\w+)$'
           AND ARRAY(SELECT name FROM unnest(find_group_columns(c_table, 'item')))
               <> ARRAY(SELECT name FROM unnest(source.group_by))
    LOOP
        PERFORM execute_ddl(format('ALTER TABLE %s DROP CONSTRAINT %I', c_table, v_constraint));
    END LOOP;
END $$;

-- A group's value may be NULL, which a primary key does not allow. Items that are too long for a B-tree get a hash index.
CREATE FUNCTION create_related_key(result_table regclass, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = result_table AND (contype = 'p' OR conname ^@ 'sqlmine_key_')) THEN
        PERFORM execute_ddl(format('ALTER TABLE %s ADD %s (%s item, rank)', result_table,
                                   CASE cardinality(source.group_by) WHEN 0 THEN 'PRIMARY KEY'
                                        ELSE format('CONSTRAINT sqlmine_key_%s UNIQUE', result_table::oid) END,
                                   render_columns(source.group_by, '{{name:identifier}}, ')));
    END IF;
EXCEPTION WHEN program_limit_exceeded THEN
    PERFORM execute_ddl(format('CREATE INDEX IF NOT EXISTS sqlmine_key_%s ON %s USING hash (item)',
                               result_table::oid, result_table));
END $$;
