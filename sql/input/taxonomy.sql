-- Taxonomies (Srikant and Agrawal, 1995). Each basket is extended with its items' ancestors, and the search never generates an
-- itemset that contains both an item and its ancestor.

-- Fills pg_temp.sqlmine_taxonomy and pg_temp.sqlmine_ancestors. If the node type differs from the item type, both are cast
-- to text.
CREATE FUNCTION read_taxonomy(run run) RETURNS run
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_taxonomy regclass := (run.options).taxonomy;
    v_item_column source_column := (run.source).item;
    v_item_type text;
BEGIN
    IF v_taxonomy IS NULL THEN
        RETURN run;
    ELSIF (SELECT count(*) FROM pg_attribute WHERE attrelid = v_taxonomy AND attname IN ('child', 'parent')) < 2 THEN
        PERFORM raise_error('invalid source', format('the taxonomy %s must have the columns child and parent', v_taxonomy),
                            'make_taxonomy (sqlmine taxonomy) creates a taxonomy from a table of products and their categories.');
    END IF;
    IF EXISTS (SELECT FROM unnest('{child, parent}'::text[]) column_name, pg_type node_type, pg_type item_type
               WHERE node_type.oid = (find_key_column(v_taxonomy, column_name)).type AND item_type.oid = v_item_column.type
                 AND node_type.oid <> item_type.oid
                 AND NOT (item_type.typtype <> 'd' AND node_type.typcategory = item_type.typcategory
                          AND (item_type.typcategory = 'S' OR node_type.typname IN ('int2', 'int4', 'int8')))) THEN
        v_item_column := convert_items_to_text(run.options, run.source);
        run.source.item := v_item_column;
    END IF;

    v_item_type := format_work_type(v_item_column);
    PERFORM copy_as_caller('taxonomy', format('child %s, parent %s', v_item_type, v_item_type), render_sql($q$
        SELECT DISTINCT child::{{item_type}}, parent::{{item_type}} FROM {{taxonomy}}
        WHERE child IS NOT NULL AND parent IS NOT NULL$q$, jsonb_build_object('item_type', v_item_type, 'taxonomy', v_taxonomy)));
    IF v_item_column.number_type IS NOT NULL THEN
        run.options := normalize_item_numbers(run.options, v_item_column.number_type);
    END IF;
    PERFORM create_temporary_table('ancestors', $q$AS
        WITH RECURSIVE transitive_closure (item, ancestor) AS (
            TABLE pg_temp.sqlmine_taxonomy
            UNION
            SELECT c.item, t.parent
            FROM transitive_closure c JOIN pg_temp.sqlmine_taxonomy t ON ARRAY[t.child] = ARRAY[c.ancestor]
        )
        TABLE transitive_closure$q$);
    PERFORM require_acyclic_taxonomy(run.options);
    RETURN run;
END $$;

-- Describes the item column after the cast to text. Values that are equal in the original type must remain a single item.
CREATE FUNCTION convert_items_to_text(options options, source source_description) RETURNS source_column
LANGUAGE plpgsql AS $$
DECLARE
    v_item_column source_column := source.item;
    c_base_type constant regtype := get_base_type(v_item_column.type);
    v_text_variants text[];
BEGIN
    IF (SELECT typcategory FROM pg_type WHERE oid = c_base_type) = 'S' THEN
        -- A string type can represent any category, so it is retained with its equality operator.
        v_item_column.type := CASE c_base_type WHEN 'varchar'::regtype THEN 'text'::regtype ELSE c_base_type END;
        v_item_column.type_sql := format_type(v_item_column.type, -1);
        RETURN v_item_column;
    ELSIF c_base_type = ANY ('{numeric, float4, float8}'::regtype[]) THEN
        v_item_column.number_type := c_base_type;
    ELSIF c_base_type = 'interval'::regtype OR NOT EXISTS (
        -- B-tree support function 4 declares that equal values are identical.
        SELECT FROM pg_amproc JOIN pg_opfamily f ON f.oid = amprocfamily JOIN pg_am m ON m.oid = opfmethod
        WHERE amname = 'btree' AND amprocnum = 4 AND amproclefttype = c_base_type
    ) AND (SELECT typtype FROM pg_type WHERE oid = c_base_type) <> 'e' AND options.routine <> 'derive_rules' THEN
        EXECUTE 'SELECT * FROM ' || read_as_caller(format(
            'SELECT array_agg(DISTINCT item::text) FROM (%s) source_rows '
            'GROUP BY item HAVING count(DISTINCT item::text) > 1 LIMIT 1',
            build_source_rows_sql(source)), 'text_variants text[]')
        INTO v_text_variants;
        PERFORM raise_error('invalid source',
                            format('the items %s are equal as %s, but differ as text, which the taxonomy %s requires',
                                   format_name_list(v_text_variants), c_base_type, options.taxonomy),
                            'Set source to a view in which equal items have the same text representation.')
        WHERE v_text_variants IS NOT NULL;
    END IF;
    RETURN ROW(v_item_column.name, 'text', 'text', 'COLLATE pg_catalog."default"', 'COLLATE pg_catalog."C"',
               v_item_column.is_array, v_item_column.number_type)::source_column;
END $$;

-- Normalizes the taxonomy's leaves and the items in the options, as build_item_sql normalizes the source's items.
-- Categories are unchanged.
CREATE FUNCTION normalize_item_numbers(options options, number_type text) RETURNS options
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_taxonomy SET child = normalize_number(child, number_type)
    WHERE child NOT IN (SELECT parent FROM pg_temp.sqlmine_taxonomy);
    RETURN jsonb_populate_record(options, (
        SELECT coalesce(jsonb_object_agg(option, ARRAY(
                   SELECT CASE WHEN item IN (SELECT parent FROM pg_temp.sqlmine_taxonomy) THEN item
                               ELSE normalize_number(item, number_type) END
                   FROM unnest(items) item)), '{}')
        FROM list_item_options(options)));
END $$;

CREATE FUNCTION require_acyclic_taxonomy(options options) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_cycle text[];
BEGIN
    -- Each node on a cycle has a parent on a cycle, so a traversal of these nodes must revisit one.
    WITH RECURSIVE edges AS (
        SELECT child::text COLLATE "C" AS node, min(parent::text COLLATE "C") AS next_node
        FROM pg_temp.sqlmine_taxonomy
        WHERE ARRAY[parent] IN (SELECT ARRAY[item] FROM pg_temp.sqlmine_ancestors WHERE ARRAY[item] = ARRAY[ancestor])
        GROUP BY 1
    ), traversal AS (
        SELECT ARRAY[min(next_node)] AS path, false AS has_cycle FROM edges
        UNION ALL
        SELECT path || next_node, next_node = ANY (path)
        FROM traversal JOIN edges ON node = path[cardinality(path)] WHERE NOT has_cycle
    )
    SELECT path[array_position(path, path[cardinality(path)]) :] INTO v_cycle FROM traversal WHERE has_cycle;
    IF v_cycle IS NOT NULL THEN
        PERFORM raise_error(
            'invalid source', format('the taxonomy %s has a cycle: %s', options.taxonomy, array_to_string(v_cycle, get_arrow())),
            'Delete one row of the cycle. If two different nodes have the same name, make_taxonomy disambiguates them.');
    END IF;
END $$;

-- Returns SQL for two parallel arrays that map each item to its nodes: the item and all its ancestors or, with taxonomy_level,
-- its ancestors at that distance. A shorter path maps the item to its root.
CREATE FUNCTION build_ancestor_arrays_sql(options options, source source_description) RETURNS text
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_arrays_sql text;
BEGIN
    EXECUTE format($q$
        WITH RECURSIVE traversal (item, node, distance) AS (
            SELECT child, child, 0 FROM pg_temp.sqlmine_taxonomy WHERE $1 IS NOT NULL
            UNION
            SELECT item, coalesce(parent, node), CASE WHEN parent IS NULL THEN $1 ELSE distance + 1 END
            FROM traversal LEFT JOIN pg_temp.sqlmine_taxonomy ON ARRAY[child] = ARRAY[node] WHERE distance < $1
        ), item_nodes AS (
            SELECT item, node FROM traversal WHERE distance = $1
            UNION SELECT item, unnest(ARRAY[item, ancestor]) FROM pg_temp.sqlmine_ancestors WHERE $1 IS NULL
        )
        SELECT concat(quote_nullable(array_agg(item)::text), $2, ', ', quote_nullable(array_agg(node)::text), $2)
        FROM item_nodes WHERE NOT %s$q$, coalesce(build_membership_sql(source, options.exclude), 'false'))
    INTO v_arrays_sql USING options.taxonomy_level, '::' || format_work_type(source.item, is_array => true);
    RETURN v_arrays_sql;
END $$;

-- A node's tid list is the union of the tid lists of the items that map to it. An item not in mapped_items maps to itself.
CREATE FUNCTION extend_with_ancestors(INOUT items anyarray, OUT counts integer[], INOUT tid_lists tid_list[],
                                      mapped_items anyarray, mapped_nodes anyarray)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_nestloop = off AS $$
    SELECT array_agg(node), array_agg(cardinality(tids)), array_agg(ROW(tids)::tid_list)
    FROM (SELECT node, CASE cardinality(item_tid_lists) WHEN 1 THEN item_tid_lists[1].tids ELSE (
                           SELECT array_agg(DISTINCT tid)
                           FROM (SELECT unnest(t.tids) FROM unnest(item_tid_lists) t) occurrences (tid)) END
          FROM (SELECT coalesce(item_nodes.node, input_items.item) AS node, array_agg(tid_list) AS item_tid_lists
                FROM (SELECT unnest(items), unnest(tid_lists)) input_items (item, tid_list)
                LEFT JOIN (SELECT unnest(mapped_items), unnest(mapped_nodes)) item_nodes (item, node)
                    ON ARRAY[item_nodes.item] = ARRAY[input_items.item]
                GROUP BY 1) by_node OFFSET 0) node_tid_lists (node, tids)
$$;

CREATE FUNCTION warn_about_uncategorized_items() RETURNS void
LANGUAGE sql SET enable_nestloop = off AS $$
    SELECT emit_warning(format('the taxonomy does not contain %s, so these items have no category',
                               format_name_list(array_agg(item::text ORDER BY item), 5)))
    FROM (SELECT item FROM pg_temp.sqlmine_items
          EXCEPT SELECT unnest(ARRAY[child, parent]) FROM pg_temp.sqlmine_taxonomy) uncategorized_items
    HAVING count(*) > 0
$$;
