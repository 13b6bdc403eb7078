-- make_taxonomy: converts a table with one column per level to (child, parent) edges.

CREATE FUNCTION describe_make_taxonomy() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{"max_results": 2000000000}'::jsonb,
           '{source, output}'::text[], '{taxonomy}'::text[]
$$;

-- A category is named "column=name". A name that occurs under several parents is qualified with its ancestor path.
CREATE FUNCTION run_make_taxonomy(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    v_level_columns source_column[] := find_key_columns(c_options.source, 'levels', c_options.levels);
BEGIN
    PERFORM require_option(cardinality(v_level_columns) > 1, 'levels', c_options.levels,
                           'two or more columns, from the item upwards, such as ''{item,category,department}''');
    PERFORM copy_as_caller('taxonomy_paths', 'path text[] COLLATE "C"', format(
        'SELECT DISTINCT ARRAY[%s] FROM %s WHERE %I IS NOT NULL',
        render_columns(v_level_columns, '{{name:identifier}}::text COLLATE "C"', ', '),
        c_options.source, v_level_columns[1].name));
    PERFORM publish_result(run, 'taxonomy', format($q$
        WITH path_elements AS (
            SELECT path, level, path[level] AS name, array_to_string(path[level + 1 :], ', ') AS ancestors
            FROM pg_temp.sqlmine_taxonomy_paths, generate_subscripts(path, 1) level WHERE path[level] IS NOT NULL
        ), nodes AS (
            SELECT path, level,
                   CASE level WHEN 1 THEN name ELSE concat((%L::text[])[level], '=', name,
                       CASE WHEN min(ancestors) OVER same_name <> max(ancestors) OVER same_name
                            THEN ' (' || nullif(ancestors, '') || ')' END) END AS name
            FROM path_elements WINDOW same_name AS (PARTITION BY level, name)
        )
        SELECT DISTINCT child COLLATE "default" AS child, parent COLLATE "default" AS parent
        FROM (SELECT name, lead(name) OVER (PARTITION BY path ORDER BY level) FROM nodes) edges (child, parent)
        WHERE parent IS NOT NULL ORDER BY 2, 1$q$, ARRAY(SELECT name FROM unnest(v_level_columns))));
END $$;
