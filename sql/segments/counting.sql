-- Fills the cubes from bitmaps. If the target is 0 or 1 and there are no weights, the cases form at most four strata with equal
-- measures, and a cell's sums follow from its count in each: the bit count of the intersection of its bins' bitmaps.

CREATE FUNCTION read_cube_tree() RETURNS cube_tree
LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_tree cube_tree;
BEGIN
    SELECT array_agg(attribute_ids[cardinality(attribute_ids)] ORDER BY cube_id) FILTER (WHERE cube_id > 0),
           array_agg(first_child_id ORDER BY cube_id), array_agg(last_child_id ORDER BY cube_id)
    INTO v_tree
    FROM pg_temp.sqlmine_cube_shapes
    LEFT JOIN (SELECT parent_id, min(cube_id), max(cube_id) FROM pg_temp.sqlmine_cube_shapes GROUP BY 1)
        children (cube_id, first_child_id, last_child_id) USING (cube_id);
    RETURN v_tree;
END $$;

-- Returns the nonempty cells that refine one cell of the cube parent_id, depth first. The bitmaps of attribute n have the
-- indexes from offsets[n] + 1 to offsets[n + 1], and bins has the bin of each.
CREATE FUNCTION count_child_cells(parent_id integer, parent_key bigint, parent_bitmap varbit, attribute_ids integer[],
                                  first_child_ids integer[], last_child_ids integer[], offsets integer[], bins integer[],
                                  bitmaps varbit[], bit_counts integer[])
RETURNS TABLE (cube_id integer, key bigint, count integer)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_parent_count constant integer := bit_count(parent_bitmap);
    v_has_children boolean;
BEGIN
    FOR child_id IN first_child_ids[parent_id + 1] .. last_child_ids[parent_id + 1] LOOP
        cube_id := child_id;
        v_has_children := first_child_ids[child_id + 1] IS NOT NULL;
        FOR index IN offsets[attribute_ids[child_id]] + 1 .. offsets[attribute_ids[child_id] + 1] LOOP
            count := count_intersection(parent_bitmap, bitmaps[index], c_parent_count + bit_counts[index]);
            CONTINUE WHEN count = 0;
            key := (parent_key << 12) | bins[index];
            RETURN NEXT;
            CONTINUE WHEN NOT v_has_children;
            RETURN QUERY SELECT * FROM count_child_cells(child_id, key, parent_bitmap & bitmaps[index], attribute_ids,
                                                         first_child_ids, last_child_ids, offsets, bins, bitmaps, bit_counts);
        END LOOP;
    END LOOP;
END $$;

-- Returns the cubes of the cases at case_indexes, as counts. A categorical value that has no condition gets no bitmap.
CREATE FUNCTION count_cells(bins smallint[], case_indexes integer[], tree cube_tree)
RETURNS TABLE (cube_id integer, key bigint, count integer)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_case_count constant integer := cardinality(case_indexes);
    v_offsets integer[] := '{0}'::integer[];
    v_bins integer[] := '{}'::integer[];
    v_bitmaps varbit[];
    v_bin record;
BEGIN
    FOR attribute_id IN 1 .. array_length(bins, 2) - 1 LOOP
        FOR v_bin IN
            SELECT bin, make_bitmap(array_agg(bit_index), c_case_count) AS bitmap
            FROM (SELECT bins[unnest(case_indexes)][attribute_id] AS bin, generate_series(0, c_case_count - 1) AS bit_index) cases
            WHERE bin <> 1023 AND attribute_id = ANY (tree.attribute_ids) GROUP BY bin
        LOOP
            v_bins := v_bins || v_bin.bin::integer;
            v_bitmaps[cardinality(v_bins)] := v_bin.bitmap;
        END LOOP;
        v_offsets := v_offsets || cardinality(v_bins);
    END LOOP;
    RETURN QUERY
    SELECT * FROM count_child_cells(0, 0, make_bitmap(ARRAY(SELECT generate_series(0, c_case_count - 1)), c_case_count),
                                    tree.attribute_ids, tree.first_child_ids, tree.last_child_ids, v_offsets, v_bins, v_bitmaps,
                                    count_bits(coalesce(v_bitmaps, '{""}')));
END $$;

-- Returns the cubes of a chunk's cases that satisfy filter_sql. The expressions are those of sum_cases.
CREATE FUNCTION count_cases(bins smallint[], targets float8[], filter_sql text, measure_sqls text[], tree cube_tree)
RETURNS TABLE (cube_id integer, keys bigint[], sums1 float8[], sums2 float8[], sums3 float8[], sums4 float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_sort = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    v_case_indexes integer[];
    v_measures float8[];
BEGIN
    FOR v_case_indexes, v_measures IN EXECUTE format($q$
        SELECT array_agg(i), ARRAY[%s]::float8[]
        FROM (SELECT i, targets[i] AS target, 1 AS weight, bins[i][array_length(bins, 2)] AS group_index
              FROM (SELECT $1 AS bins, $2 AS targets, generate_series(1, cardinality($2)) AS i OFFSET 0) arrays WHERE %s) cases
        GROUP BY 2$q$, array_to_string(measure_sqls, ', '), filter_sql) USING bins, targets
    LOOP
        RETURN QUERY
        SELECT cell.cube_id, array_agg(key), array_agg(count * v_measures[1]), array_agg(count * v_measures[2]),
               array_agg(count * v_measures[3]) FILTER (WHERE measure_sqls[3] IS NOT NULL),
               array_agg(count * v_measures[4]) FILTER (WHERE measure_sqls[3] IS NOT NULL)
        FROM count_cells(bins, v_case_indexes, tree) cell GROUP BY 1;
    END LOOP;
END $$;

-- Like build_summed_cubes_sql.
CREATE FUNCTION build_counted_cubes_sql(plan execution_plan, filter_sql text, measure_sqls text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('SELECT cubes.* FROM pg_temp.sqlmine_segment_cases, '
                  'LATERAL sqlmine_internal.count_cases(bins, targets, %L, %L, %L) cubes WHERE NOT is_holdout AND %s',
                  filter_sql, measure_sqls, read_cube_tree(), build_task_filter(plan, 'task_id'))
$$;

-- True if bitmaps apply to case_count cases of a chunk, fit in memory, and cost less than hashing. Their cost grows with the
-- number of cells, and that of hashing with the number of keys. The costs are in nanoseconds.
CREATE FUNCTION should_count_cases(source segment_source, case_count float8) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_case_cost constant float8 := 350;
    c_intersection_cost constant float8 := 500 + case_count * CASE WHEN has_pgvector() THEN 0.012 ELSE 0.1 END;
BEGIN
    RETURN source.is_binary AND NOT source.is_weighted AND (
        SELECT sum(bin_count) FILTER (WHERE shape.parent_id = 0) * case_count / 8 < 128e6 * get_memory_ratio()
               AND sum(least(parent.cell_count, case_count) * bin_count) * c_intersection_cost
                   < ((SELECT count(*) FROM pg_temp.sqlmine_case_keys) - count(*) FILTER (WHERE shape.parent_id = 0))
                     * case_count * c_case_cost
        FROM pg_temp.sqlmine_cube_shapes shape
        JOIN pg_temp.sqlmine_cube_shapes parent ON parent.cube_id = shape.parent_id
        JOIN (SELECT attribute_id, cardinality(literals) + 1 AS bin_count FROM pg_temp.sqlmine_segment_attributes) attribute
            ON attribute_id = shape.attribute_ids[cardinality(shape.attribute_ids)]);
END $$;
