-- Summing the cases once for each cube would dominate a large run. So the cases are summed by a block of more attributes, whose
-- cells are far fewer than the cases, and the cubes within the block are rolled up from those cells.

-- Sets each cube's block_id, which is the id of the block's first cube, and fills pg_temp.sqlmine_blocks. A block grows greedily,
-- by the attribute that adds the most cubes for its bins.
CREATE FUNCTION assign_blocks(chunk_row_count float8) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c_max_cell_count constant float8 := chunk_row_count / 16;
    c_bin_counts constant integer[] := ARRAY(
        SELECT cardinality(literals) + has_nulls::integer + is_ordered_category(type_category)::integer
        FROM generate_series(1, (SELECT max(attribute_id) FROM pg_temp.sqlmine_segment_attributes)) attribute_id
        LEFT JOIN pg_temp.sqlmine_segment_attributes USING (attribute_id) ORDER BY attribute_id);
    v_shape record;
    v_attribute_ids integer[];
    v_attribute_id integer;
    v_cell_count float8;
BEGIN
    PERFORM create_temporary_table('blocks', '(block_id integer, attribute_ids integer[])');
    -- The greedy search is quadratic in the number of cubes.
    WHILE chunk_row_count >= 15000 AND (SELECT max(cube_id) FROM pg_temp.sqlmine_cube_shapes) <= 6000 LOOP
        SELECT cube_id, attribute_ids, cell_count INTO v_shape FROM pg_temp.sqlmine_cube_shapes WHERE block_id IS NULL
        ORDER BY cardinality(attribute_ids) DESC, cell_count DESC, cube_id LIMIT 1;
        EXIT WHEN NOT FOUND;
        v_attribute_ids := ARRAY(SELECT DISTINCT unnest(v_shape.attribute_ids));
        v_cell_count := (SELECT exp(sum(ln(c_bin_counts[id]))) FROM unnest(v_attribute_ids) id);
        WHILE v_cell_count * 2 <= c_max_cell_count LOOP
            SELECT id INTO v_attribute_id
            FROM (SELECT attribute_ids, unnest(attribute_ids) AS id FROM pg_temp.sqlmine_cube_shapes
                  WHERE block_id IS NULL AND attribute_ids && v_attribute_ids) candidates
            WHERE id <> ALL (v_attribute_ids) AND v_cell_count * c_bin_counts[id] <= c_max_cell_count
              AND attribute_ids <@ (v_attribute_ids || id)
            GROUP BY id ORDER BY count(*) / ln(1 + c_bin_counts[id]) DESC, id LIMIT 1;
            EXIT WHEN NOT FOUND;
            v_attribute_ids := v_attribute_ids || v_attribute_id;
            v_cell_count := v_cell_count * c_bin_counts[v_attribute_id];
        END LOOP;
        UPDATE pg_temp.sqlmine_cube_shapes SET block_id = v_shape.cube_id
        WHERE block_id IS NULL AND attribute_ids <@ v_attribute_ids;
        INSERT INTO pg_temp.sqlmine_blocks VALUES (v_shape.cube_id, v_attribute_ids);
    END LOOP;
END $$;

-- Fills pg_temp.sqlmine_case_keys with the keys by which the cases are summed: one for each block, and one for each cube without
-- a block. rollup_sql expands a block's "key" into the cube_id and cube_key of each of its cubes.
CREATE FUNCTION list_case_keys() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('case_keys', $q$AS
        WITH fields AS (
            SELECT *, sum(width) OVER (PARTITION BY block_id ORDER BY attribute_id) - width AS shift
            FROM (SELECT block_id, attribute_id, cardinality(literals) + 1 AS last_bin, type_category,
                         length(ltrim((cardinality(literals) + 1)::bit(12)::text, '0')) AS width
                  FROM (SELECT block_id, unnest(attribute_ids) AS attribute_id FROM pg_temp.sqlmine_blocks) members
                  JOIN pg_temp.sqlmine_segment_attributes USING (attribute_id)) widths
        ), cube_keys AS (
            SELECT cube_id, shape.block_id, coalesce(string_agg(format('(%s << %s)', CASE
                       WHEN shape.block_id IS NULL THEN 'b' || id
                       WHEN is_ordered_category(type_category) THEN format('((key >> %s) & %s)', shift, (1 << width) - 1)
                       ELSE format('coalesce(nullif((key >> %s) & %s, %s), 1023)', shift, (1 << width) - 1, last_bin) END,
                       12 * (cardinality(attribute_ids) - index)), ' | ') FILTER (WHERE id IS NOT NULL), '0') AS key_sql
            FROM pg_temp.sqlmine_cube_shapes shape
            LEFT JOIN unnest(attribute_ids) WITH ORDINALITY ids (id, index) ON true
            LEFT JOIN fields ON (fields.block_id, attribute_id) = (shape.block_id, id)
            GROUP BY cube_id, shape.block_id
        )
        SELECT cube_id, key_sql, NULL AS rollup_sql FROM cube_keys WHERE block_id IS NULL
        UNION ALL
        SELECT block_id, (SELECT coalesce(string_agg(format('(least(b%s, %s) << %s)', attribute_id, last_bin, shift), ' | '), '0')
                          FROM fields WHERE fields.block_id = cube_keys.block_id),
               format('unnest(%L::integer[]) AS cube_id, unnest(ARRAY[%s]::bigint[]) AS cube_key',
                      array_agg(cube_id), string_agg(key_sql, ', '))
        FROM cube_keys WHERE block_id IS NOT NULL GROUP BY block_id$q$);
END $$;

-- Returns the cubes of a block from its cells. Without rollup_sql, the cells are those of the cube first_cube_id.
CREATE FUNCTION roll_up_cells(first_cube_id integer, rollup_sql text, INOUT keys bigint[], INOUT sums1 float8[],
                              INOUT sums2 float8[], INOUT sums3 float8[], INOUT sums4 float8[], OUT cube_id integer)
RETURNS SETOF record LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_sort = off AS $$
BEGIN
    IF rollup_sql IS NULL THEN
        cube_id := first_cube_id;
        RETURN NEXT;
        RETURN;
    END IF;
    RETURN QUERY EXECUTE format($q$
        SELECT array_agg(cube_key), array_agg(s1), array_agg(s2), array_agg(s3) FILTER (WHERE s3 IS NOT NULL),
               array_agg(s4) FILTER (WHERE s3 IS NOT NULL), cube_id
        FROM (SELECT cube_id, cube_key, sum(s1) AS s1, sum(s2) AS s2, sum(s3) AS s3, sum(s4) AS s4
              FROM (SELECT %s, s1, s2, s3, s4
                    FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5)) cells (key, s1, s2, s3, s4)) keyed
              GROUP BY cube_id, cube_key) sums
        GROUP BY cube_id$q$, rollup_sql)
    USING keys, sums1, sums2, sums3, sums4;
END $$;

-- A task query for the cubes of the search cases that satisfy filter_sql.
CREATE FUNCTION build_summed_cubes_sql(plan execution_plan, filter_sql text, measure_sqls text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT render_sql($q$
        SELECT cube_id, c.keys, c.sums1, c.sums2, c.sums3, c.sums4 FROM ({{sums}} AND NOT is_holdout) s,
        LATERAL sqlmine_internal.roll_up_cells(({{cube_ids:literal}}::integer[])[key_index],
                                               ({{rollups:literal}}::text[])[key_index], keys, sums1, sums2, sums3, sums4) c$q$,
        jsonb_build_object('sums', build_case_sums_sql(plan, filter_sql, array_agg(key_sql), measure_sqls),
                           'cube_ids', array_agg(cube_id)::text, 'rollups', array_agg(rollup_sql)::text))
        FROM pg_temp.sqlmine_case_keys);
END $$;
