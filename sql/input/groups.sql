-- The work table of groups, with each group's threshold and dictionary. Without group_by there is one group, with group_id 0.

CREATE FUNCTION create_dictionary(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_columns text := format(
        'group_id integer, %s basket_count bigint, pair_count bigint, partition_count integer, min_count bigint, '
        'items %s, prefix_item_ids integer[], is_dense boolean, needs_prefilter boolean, bitmap_bytes bigint, '
        'tested_rule_count float8, item_counts bigint[], ancestor_pairs sqlmine_internal.integer_list[], '
        -- The lengths are stored, because cardinality() detoasts the entire array.
        'item_count integer GENERATED ALWAYS AS (cardinality(items)) STORED, '
        'class_count integer GENERATED ALWAYS AS (cardinality(prefix_item_ids)) STORED',
        list_group_definitions(run.source),
        format_work_type((run.source).item, is_array => true));
BEGIN
    -- Parallel workers may generate the rules even if the input is small, and they then read this table.
    IF has_group_dependent_rules(run.options, run.source) THEN
        PERFORM create_shared_table('groups', v_columns);
    ELSE
        PERFORM create_work_table(run.plan, 'groups', v_columns);
    END IF;
    PERFORM create_items_table(run.source);
END $$;

CREATE FUNCTION create_items_table(source source_description) RETURNS void
LANGUAGE sql AS $$
    SELECT create_temporary_table('items', format(
        '(group_id integer, item %s, count bigint, label text, is_required boolean DEFAULT true, conditional_count bigint)',
        format_work_type(source.item)))
$$;

-- Joins a partition p to its group g. Array comparison uses the element type's equality operator, regardless of its schema,
-- and treats two NULLs as equal.
CREATE FUNCTION build_group_join_condition(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'true' || render_columns(source.group_by, ' AND ARRAY[p.g{{index}}] = ARRAY[g.g{{index}}]')
$$;

CREATE FUNCTION count_groups(source source_description) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE render_sql($q$
        INSERT INTO pg_temp.sqlmine_groups
        SELECT row_number() OVER () - 1, * FROM (
            SELECT {{group_columns}} sum(basket_count), sum(pair_count), count(DISTINCT partition_id)
            FROM pg_temp.sqlmine_tid_lists
            WHERE basket_count > 0 {{group_by_clause}} HAVING count(*) > 0) totals$q$, jsonb_build_object(
        'group_columns', list_group_names(source),
        'group_by_clause', 'GROUP BY ' || nullif(render_columns(source.group_by, 'g{{index}}', ', '), '')));
END $$;

CREATE FUNCTION set_thresholds(options options) RETURNS void
LANGUAGE sql AS $$
    UPDATE pg_temp.sqlmine_groups
    SET min_count = greatest(1, coalesce(options.min_count, options.group_min_count),
                             ceil(options.min_support * basket_count))
    WHERE true
$$;

-- Assigns item ids to each group's frequent items: required items first, then in ascending order of count, so that a prefix
-- class starts with its least frequent item.
CREATE FUNCTION encode_items(options options) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_has_pgvector constant boolean := has_pgvector();
BEGIN
    WITH encoded_items AS (
        SELECT i.group_id, i.item, i.count, i.is_required,
               -- A rare item's bitmap is never stored, so there are fewer copies of it in memory.
               g.basket_count / CASE WHEN is_rare_item(i.count / g.partition_count, g.basket_count / g.partition_count)
                                     THEN 16 ELSE 8 END AS bitmap_bytes,
               row_number() OVER (PARTITION BY i.group_id ORDER BY NOT i.is_required, i.count, i.item) AS item_id
        FROM pg_temp.sqlmine_items i JOIN pg_temp.sqlmine_groups g USING (group_id)
        WHERE least(i.count, i.conditional_count) >= g.min_count
    ), frequent_items AS (
        SELECT group_id, array_agg(item ORDER BY item_id) AS items, array_agg(count ORDER BY item_id) AS item_counts,
               sum(count) AS occurrence_count, sum(bitmap_bytes) AS bitmap_bytes,
               coalesce(array_agg(item_id ORDER BY item_id) FILTER (WHERE is_required), '{}') AS required_item_ids
        FROM encoded_items GROUP BY group_id
    )
    UPDATE pg_temp.sqlmine_groups g
    SET items = f.items, item_counts = f.item_counts, prefix_item_ids = f.required_item_ids, bitmap_bytes = f.bitmap_bytes,
        (is_dense, needs_prefilter) = (
            SELECT prefers_bitmaps(g.basket_count, cardinality(f.items), f.occurrence_count, estimated_pair_count, g.min_count,
                                   c_has_pgvector),
                   NOT prefers_bitmaps(g.basket_count, cardinality(f.items), f.occurrence_count, estimated_pair_count, NULL,
                                       c_has_pgvector)
            -- Ancestors add pairs that pair_count does not include.
            FROM greatest(g.pair_count * (f.occurrence_count / totals.occurrence_count) ^ 2,
                          f.occurrence_count * (f.occurrence_count / g.basket_count - 1) / 2) estimated_pair_count)
    FROM (SELECT group_id, sum(count) AS occurrence_count FROM pg_temp.sqlmine_items GROUP BY group_id) totals
    LEFT JOIN frequent_items f USING (group_id)
    WHERE totals.group_id = g.group_id;
    IF options.taxonomy IS NOT NULL THEN
        PERFORM store_ancestor_pairs();
    END IF;
END $$;

-- Stores, for each item id, the greater item ids that are its ancestors or descendants.
CREATE FUNCTION store_ancestor_pairs() RETURNS void
LANGUAGE sql SET enable_nestloop = off AS $$
    WITH encoded_items AS MATERIALIZED (
        SELECT group_id, unnest(items) AS item, generate_subscripts(items, 1) AS item_id FROM pg_temp.sqlmine_groups
    ), item_pairs AS (
        SELECT descendant.group_id, least(descendant.item_id, ancestor.item_id) AS item_id,
               array_agg(greatest(descendant.item_id, ancestor.item_id)) AS paired_item_ids
        FROM pg_temp.sqlmine_ancestors a
        JOIN encoded_items descendant ON ARRAY[descendant.item] = ARRAY[a.item]
        JOIN encoded_items ancestor ON ARRAY[ancestor.item] = ARRAY[a.ancestor] AND ancestor.group_id = descendant.group_id
        GROUP BY 1, 2
    )
    UPDATE pg_temp.sqlmine_groups g SET ancestor_pairs = group_pairs.ancestor_pairs
    FROM (SELECT group_id, array_agg(coalesce(paired_item_ids, '{}')::text ORDER BY item_id)::integer_list[] AS ancestor_pairs
          FROM encoded_items LEFT JOIN item_pairs USING (group_id, item_id) GROUP BY group_id) group_pairs
    WHERE group_pairs.group_id = g.group_id
$$;

CREATE FUNCTION list_ancestor_pairs() RETURNS TABLE (group_id integer, first_item_id integer, second_item_id integer)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT item_pairs.group_id, item_id, unnest(paired_item_ids)
    FROM (SELECT g.group_id, generate_subscripts(ancestor_pairs, 1), unnest(ancestor_pairs)::integer[]
          FROM pg_temp.sqlmine_groups g) item_pairs (group_id, item_id, paired_item_ids);
END $$;

CREATE FUNCTION set_min_counts(group_ids integer[], min_counts bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_groups g SET min_count = new.min_count
    FROM unnest(group_ids, min_counts) new (group_id, min_count) WHERE new.group_id = g.group_id;
END $$;

CREATE FUNCTION set_tested_rule_counts(group_ids integer[], rule_counts numeric[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_groups g SET tested_rule_count = new.rule_count
    FROM unnest(group_ids, rule_counts) new (group_id, rule_count) WHERE new.group_id = g.group_id;
END $$;

-- Selects bitmaps or projection for group_ids, or for all groups if group_ids is NULL.
CREATE FUNCTION set_representation(uses_bitmaps boolean, group_ids integer[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_groups SET is_dense = uses_bitmaps WHERE group_ids IS NULL OR group_id IN (SELECT unnest(group_ids));
END $$;

-- Assigns the same dictionary to all groups, with a prefix class for each item. An item without a count is infrequent.
CREATE FUNCTION set_shared_dictionary(dictionary anyarray, counts bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_groups
    SET items = dictionary, item_counts = counts, prefix_item_ids = nullif(ARRAY(SELECT generate_subscripts(dictionary, 1)), '{}')
    WHERE true;
END $$;

-- The work columns g1, g2, ..., each followed by a comma: their names, and their definitions.
CREATE FUNCTION list_group_names(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT render_columns(source.group_by, 'g{{index}}, ')
$$;

CREATE FUNCTION list_group_definitions(source source_description) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT render_columns(source.group_by, 'g{{index}} {{type}} {{fast_collation}}, ')
$$;

-- Assigns the union of the groups' dictionaries to all of them.
CREATE FUNCTION share_dictionary() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_shared_dictionary(array_agg(DISTINCT item), NULL)
    FROM (SELECT unnest(items) FROM pg_temp.sqlmine_groups) group_items (item);
END $$;
