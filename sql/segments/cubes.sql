-- Maintains a cube for each set of up to max_size attributes, over the search cases that no segment covers yet. An ordered
-- attribute may occur twice in a set, for a range.

-- Fills pg_temp.sqlmine_cube_shapes, with the categorical attributes of a cube first. Returns the max_size to search.
CREATE FUNCTION list_cube_shapes(options options, row_count bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    c_max_cube_count constant numeric := least(50000, greatest(2000, 5e9 / row_count));
    c_max_cell_count constant numeric := 3e7;
    v_size integer := 0;
    v_totals record;
BEGIN
    PERFORM create_shared_table('cube_shapes', 'cube_id integer, attribute_ids integer[], bin_counts integer[], '
                                               'last_rank integer, cell_count float8, parent_id integer, block_id integer');
    INSERT INTO pg_temp.sqlmine_cube_shapes VALUES (0, '{}', '{}', 0, 1);
    WHILE v_size < coalesce(options.max_size, 3) LOOP
        v_size := v_size + 1;
        INSERT INTO pg_temp.sqlmine_cube_shapes
        SELECT (SELECT max(cube_id) FROM pg_temp.sqlmine_cube_shapes) + row_number() OVER (ORDER BY cube_id, rank), shape.*
        FROM pg_temp.sqlmine_cube_shapes parent,
             (SELECT attribute_id, cardinality(literals) + 1 AS bin_count, is_ordered_category(type_category) AS is_ordered,
                     row_number() OVER (ORDER BY is_ordered_category(type_category), cardinality(literals), attribute_id) AS rank
              FROM pg_temp.sqlmine_segment_attributes) attribute,
             LATERAL (SELECT attribute_ids || attribute_id, bin_counts || CASE WHEN is_ordered THEN bin_count END, rank + 0,
                             least(row_count, cell_count * CASE WHEN rank = last_rank THEN 1 ELSE bin_count END),
                             cube_id AS parent_id) shape
        WHERE cardinality(attribute_ids) = v_size - 1
          AND (rank > last_rank OR rank = last_rank AND is_ordered AND bin_count > 2
                                   AND attribute_ids[v_size - 2] IS DISTINCT FROM attribute_id)
        LIMIT c_max_cube_count + 1;
        SELECT count(*) AS cube_count, sum(cell_count) AS cell_count INTO v_totals FROM pg_temp.sqlmine_cube_shapes;
        CONTINUE WHEN v_size = 1 OR v_totals.cube_count <= c_max_cube_count AND v_totals.cell_count <= c_max_cell_count;
        PERFORM require_option(options.max_size IS NULL, 'max_size', options.max_size, format(
            'at most %s for these attributes; to combine more, list fewer attributes or lower bins', v_size - 1));
        PERFORM emit_warning(format('the attributes have too many combinations, so max_size is %s; for longer segments, list '
                                    'fewer attributes or lower bins', v_size - 1));
        DELETE FROM pg_temp.sqlmine_cube_shapes WHERE cardinality(attribute_ids) = v_size;
        RETURN v_size - 1;
    END LOOP;
    RETURN v_size;
END $$;

CREATE FUNCTION list_cube_measures(objective segment_objective) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT render_sql(measure, jsonb_build_object(
                            'target', objective.target_sql, 'direction', objective.direction, 'baseline', objective.baseline))
                 FROM unnest(CASE objective.kind
        WHEN 'level' THEN ARRAY['weight', 'weight * {{direction}} * ({{target}} - {{baseline:literal}}::float8)']
        WHEN 'sum' THEN ARRAY['(2 - group_index) * weight * {{target}}', '(2 - group_index) * weight * {{target}} ^ 2',
                              '(group_index - 1) * weight * {{target}}', '(group_index - 1) * weight * {{target}} ^ 2']
        ELSE ARRAY['(2 - group_index) * weight', '(2 - group_index) * weight * {{target}}',
                   '(group_index - 1) * weight', '(group_index - 1) * weight * {{target}}'] END) measure)
$$;

-- A FROM item with the rows of query, which selects cubes by is_in_task(cube_id % {{task_count}}, $1), on this node.
CREATE FUNCTION build_cube_tasks_sql(query text, columns text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    c_task_count constant integer := CASE
        WHEN should_use_multiple_tasks((SELECT sum(cell_count) FROM pg_temp.sqlmine_cube_shapes) / 2)
        THEN count_processes_per_node() ELSE 1 END;
BEGIN
    query := render_sql(query, jsonb_build_object('task_count', c_task_count));
    RETURN format('sqlmine_internal.run_query(%L) AS task_rows (%s)',
                  CASE c_task_count WHEN 1 THEN query ELSE build_parallel_query(c_task_count, query, columns) END, columns);
END $$;

-- Sums the parts of a cube. A difference within the rounding error is 0. A cell with a categorical value that has no condition
-- belongs to no conjunction: adding 1 to its bin, 1023, sets the bin's eleventh bit.
CREATE FUNCTION merge_cube_parts(merged_cube_id integer, kind text)
RETURNS TABLE (keys bigint[], sums1 float8[], sums2 float8[], sums3 float8[], sums4 float8[], bound float8)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET enable_sort = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT array_agg(key), array_agg(s1), array_agg(s2), array_agg(s3) FILTER (WHERE s3 IS NOT NULL),
           array_agg(s4) FILTER (WHERE s3 IS NOT NULL),
           CASE kind WHEN 'level' THEN sum(compute_bound_term('level', 0, s1, s2, s3, s4)) ELSE 'Infinity' END
    FROM (SELECT key, sum(s1) AS s1, sum(s2) AS s2, sum(s3) AS s3, sum(s4) AS s4
          FROM (SELECT unnest(part.keys), unnest(part.sums1), unnest(part.sums2), unnest(part.sums3), unnest(part.sums4)
                FROM pg_temp.sqlmine_cubes part WHERE cube_id = merged_cube_id) cells (key, s1, s2, s3, s4),
               LATERAL (SELECT CASE WHEN s3 IS NULL THEN s1 WHEN kind = 'sum' THEN s2 + s4 ELSE s1 + s3 END) sizes (size)
          WHERE (key + 281543712968705) & 288300762079953920 = 0 GROUP BY key HAVING sum(size) > max(size) * 1e-11) sums;
END $$;

-- Adds the sums of the search cases that satisfy filter_sql, multiplied by factor, to pg_temp.sqlmine_cubes. They are about
-- case_fraction of all search cases.
CREATE FUNCTION update_cubes(source segment_source, objective segment_objective, filter_sql text, case_fraction float8,
                             factor integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_part_columns constant text :=
        'cube_id integer, keys bigint[], sums1 float8[], sums2 float8[], sums3 float8[], sums4 float8[]';
    c_columns constant text := c_part_columns || ', bound float8';
    c_measure_sqls constant text[] := ARRAY(SELECT factor || ' * ' || unnest(list_cube_measures(objective)));
    c_uses_bitmaps constant boolean := should_count_cases(source, source.chunk_case_count * case_fraction);
BEGIN
    IF factor > 0 THEN
        PERFORM create_shared_table('cubes', c_columns), create_temporary_table('merged_cubes', format('(%s)', c_columns));
        PERFORM disable_compression('pg_temp.sqlmine_merged_cubes');
        PERFORM execute_ddl(format('CREATE INDEX ON %s (cube_id)', get_work_table('cubes')));
        PERFORM log_plan(jsonb_build_object('uses_bitmaps', c_uses_bitmaps));
    END IF;
    EXECUTE 'INSERT INTO pg_temp.sqlmine_cubes SELECT * FROM ' || build_gather_sql(source.plan, CASE
        WHEN c_uses_bitmaps THEN build_counted_cubes_sql(source.plan, filter_sql, c_measure_sqls)
        ELSE build_summed_cubes_sql(source.plan, filter_sql, c_measure_sqls) END, c_part_columns);
    EXECUTE 'INSERT INTO pg_temp.sqlmine_merged_cubes SELECT * FROM ' || build_cube_tasks_sql(format(
        'SELECT cube_id, merged.* FROM pg_temp.sqlmine_cube_shapes, merge_cube_parts(cube_id, %L) merged '
        'WHERE is_in_task(cube_id %% {{task_count}}, $1)', objective.kind), c_columns);
    EXECUTE 'TRUNCATE ' || get_work_table('cubes');
    INSERT INTO pg_temp.sqlmine_cubes TABLE pg_temp.sqlmine_merged_cubes;
    TRUNCATE pg_temp.sqlmine_merged_cubes;
END $$;

-- The best conjunction in a task's cubes. Of equal ones it is in the first cube, which has the fewest conditions.
CREATE FUNCTION search_cubes(objective segment_objective, task_count integer, task_id integer,
                             OUT quality real, OUT best_cube_id integer, OUT codes bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    v_shape record;
    v_result record;
BEGIN
    quality := 1e-30;
    best_cube_id := 0;
    -- Short conjunctions are cheap, and their quality prunes the long ones.
    FOR v_shape IN
        SELECT cube_id, bin_counts, bound FROM pg_temp.sqlmine_cube_shapes JOIN pg_temp.sqlmine_cubes USING (cube_id)
        WHERE cube_id > 0 AND (is_in_task(cube_id % task_count, task_id) OR cardinality(attribute_ids) = 1)
        ORDER BY cardinality(attribute_ids), bound DESC, cube_id
    LOOP
        CONTINUE WHEN (sqrt(v_shape.bound) >= quality * 0.99999) IS NOT TRUE;
        SELECT best.* INTO v_result
        FROM pg_temp.sqlmine_cubes,
             search_cube(keys, sums1, sums2, sums3, sums4, v_shape.bin_counts, objective, search_cubes.quality) best
        WHERE cube_id = v_shape.cube_id;
        CONTINUE WHEN ((v_result.quality, -v_shape.cube_id) > (quality, -best_cube_id)) IS NOT TRUE;
        quality := v_result.quality;
        best_cube_id := v_shape.cube_id;
        codes := v_result.codes;
    END LOOP;
END $$;

-- The best conjunction on the cases in the cubes, or NULL.
CREATE FUNCTION find_best_conjunction(objective segment_objective) RETURNS segment_condition[]
LANGUAGE plpgsql AS $$
DECLARE
    v_cube_id integer;
    v_codes bigint;
BEGIN
    EXECUTE format('SELECT cube_id, codes FROM %s ORDER BY quality DESC, cube_id LIMIT 1', build_cube_tasks_sql(
        format('SELECT * FROM search_cubes(%L, {{task_count}}, $1)', objective), 'quality real, cube_id integer, codes bigint'))
    INTO v_cube_id, v_codes;
    RETURN (SELECT array_agg(ROW(attribute_id, (v_codes >> (12 * (cardinality(attribute_ids) - ordinality))::integer) & 4095)
                             ::segment_condition ORDER BY ordinality)
            FROM pg_temp.sqlmine_cube_shapes, unnest(attribute_ids) WITH ORDINALITY attribute_id WHERE cube_id = v_cube_id);
END $$;

-- Warns of each attribute whose bins explain most of the target's variance. total_squares is the sum of squared deviations.
CREATE FUNCTION warn_of_restated_target(target text, total_squares float8) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM emit_warning(format('"%s" nearly determines %s; if it only restates the target, leave it out of attributes',
                                (definition).name, target))
    FROM pg_temp.sqlmine_cube_shapes JOIN pg_temp.sqlmine_cubes USING (cube_id)
    JOIN pg_temp.sqlmine_segment_attributes ON attribute_ids = ARRAY[attribute_id],
         LATERAL (SELECT sum(s2 * s2 / s1) AS squares, sum(s1) / count(*) AS cell_weight FROM unnest(sums1, sums2) cells (s1, s2)
                 ) explained
    WHERE squares >= 0.8 * total_squares AND cell_weight >= 5;
END $$;
