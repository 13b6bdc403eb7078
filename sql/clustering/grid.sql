-- The grid index and nearest-neighbor search. Points are a two-dimensional array, points[axis][index], with at least two axes.
-- Any two points of one cell are within eps. Neighbor lookup uses at most three axes, which keeps the grid's size linear.

CREATE FUNCTION compute_squared_distance(a float8[], i integer, b float8[], j integer, axis_count integer) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (a[1][i] - b[1][j]) ^ 2 + (a[2][i] - b[2][j]) ^ 2 + CASE WHEN axis_count = 2 THEN 0 ELSE (a[3][i] - b[3][j]) ^ 2 END
       + CASE WHEN axis_count <= 3 THEN 0
              ELSE (a[4][i] - b[4][j]) ^ 2 + coalesce((a[5][i] - b[5][j]) ^ 2, 0) + coalesce((a[6][i] - b[6][j]) ^ 2, 0)
                   + coalesce((a[7][i] - b[7][j]) ^ 2, 0) + coalesce((a[8][i] - b[8][j]) ^ 2, 0) END;

-- The distance on the first four axes, stored as two planar points, at a third of the cost. Its last digits may be inexact.
CREATE FUNCTION approximate_distance(xy point, zw point, target_xy point[], target_zw point[], j integer) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN zw IS NULL THEN xy <-> target_xy[j] ELSE point(xy <-> target_xy[j], zw <-> target_zw[j]) <-> point(0, 0) END;

CREATE FUNCTION project_to_plane(points float8[], axis integer) RETURNS point[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT ARRAY(SELECT point(x, coalesce(y, 0))
                 FROM (SELECT unnest(points[axis : axis]), unnest(points[axis + 1 : axis + 1])) plane (x, y))
$$;

CREATE FUNCTION select_points(points float8[], point_indexes integer[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN CASE WHEN point_indexes <> '{}'
        THEN ARRAY(SELECT ARRAY(SELECT points[axis][unnest(point_indexes)]) FROM generate_subscripts(points, 1) axis) END;
END $$;

-- Cells that differ only in cell_x form a column, and sort contiguously. The keys of distant columns may collide, which affects
-- only the running time.
CREATE FUNCTION compute_block_key(column_key bigint, cell_x bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((column_key & 1048575) << 43) + cell_x + (1::bigint << 42);

CREATE FUNCTION make_grid(points float8[], eps float8) RETURNS grid
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_axis_count constant integer := array_length(points, 1);
    c_point_count constant integer := array_length(points, 2);
    -- The factor 0.999 is a margin for rounding errors.
    c_cell_width constant float8 := eps / sqrt(c_axis_count) * 0.999;
    c_max_offset constant integer := ceil(sqrt(c_axis_count) / 0.998);
    c_axes_by_variance constant integer[] := ARRAY(
        SELECT axis FROM generate_series(1, c_axis_count) axis, generate_series(1, c_point_count, 1 + c_point_count / 200) i
        GROUP BY axis ORDER BY stddev_pop(points[axis][i]) DESC, axis);
    v_grid grid;
    v_block_keys bigint[];
    v_first_cells integer[];
BEGIN
    WITH cells AS MATERIALIZED (
        SELECT key, input_indexes, (row_number() OVER by_key)::integer AS cell, (dense_rank() OVER by_key)::integer AS block,
               (sum(cardinality(input_indexes)) OVER by_key)::integer AS cell_end
        FROM (SELECT compute_block_key(cell_y + 1021 * cell_z, cell_x) AS key, array_agg(i) AS input_indexes
              FROM (SELECT i, floor(points[c_axes_by_variance[1]][i] / c_cell_width)::bigint AS cell_x,
                           floor(points[c_axes_by_variance[2]][i] / c_cell_width)::bigint AS cell_y,
                           CASE WHEN c_axis_count > 2 THEN floor(points[c_axes_by_variance[3]][i] / c_cell_width)::bigint
                                ELSE 0 END AS cell_z,
                           CASE WHEN c_axis_count > 3
                                THEN ARRAY(SELECT floor(points[unnest(c_axes_by_variance[4:])][i] / c_cell_width))
                           END AS remaining_coordinates
                    FROM (SELECT generate_series(1, c_point_count)) indexes (i)) point_cells
              GROUP BY cell_x, cell_y, cell_z, remaining_coordinates) nonempty_cells
        WINDOW by_key AS (ORDER BY key ROWS UNBOUNDED PRECEDING)
    )
    SELECT ARRAY(SELECT unnest(input_indexes) FROM cells), (SELECT array_agg(cell_end) FROM cells),
           (SELECT array_agg(block) FROM cells), array_agg(key ORDER BY key),
           array_agg(first_cell ORDER BY key) || (SELECT count(*)::integer + 1 FROM cells)
    INTO v_grid.input_indexes, v_grid.cell_ends, v_grid.cell_blocks, v_block_keys, v_first_cells
    FROM (SELECT key, min(cell) AS first_cell FROM cells GROUP BY key) blocks;
    v_grid.points := select_points(points, v_grid.input_indexes);
    v_grid.xy := project_to_plane(v_grid.points, 1);
    v_grid.zw := project_to_plane(v_grid.points, 3);

    -- The subqueries flatten v_block_keys once, which width_bucket would otherwise do at every call.
    v_grid.neighbor_ranges := ARRAY(
        SELECT ARRAY(SELECT unnest(ARRAY[v_first_cells[low + 1], v_first_cells[high + 1] - 1])
                     FROM (SELECT width_bucket(center_key - c_max_offset - 1, (SELECT v_block_keys[:])),
                                  width_bucket(center_key + c_max_offset, (SELECT v_block_keys[:]))
                           FROM (SELECT compute_block_key((key >> 43) + unnest(column_offsets),
                                                          (key & 8796093022207) - 4398046511104) OFFSET 0) columns (center_key)
                           OFFSET 0) bounds (low, high)
                     WHERE low < high)::integer_list
        FROM (SELECT unnest(v_block_keys) AS key, (
                  SELECT array_agg(dy + 1021 * dz ORDER BY dy ^ 2 + dz ^ 2)
                  FROM generate_series(-c_max_offset, c_max_offset) dy, generate_series(-c_max_offset, c_max_offset) dz
                  WHERE (c_axis_count > 2 OR dz = 0)
                    AND greatest(abs(dy) - 1, 0) ^ 2 + greatest(abs(dz) - 1, 0) ^ 2 < c_axis_count / 0.99
              ) AS column_offsets) blocks);
    RETURN v_grid;
END $$;

-- Returns the grid indexes of the selected points, and their cumulative count per cell.
CREATE FUNCTION index_selected_points(cell_ends integer[], is_selected boolean[],
                                      OUT selected_indexes integer[], OUT selected_cell_ends integer[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    selected_indexes := array_positions(is_selected, true);
    selected_cell_ends := ARRAY(SELECT width_bucket(unnest(cell_ends), (SELECT selected_indexes[:])));
END $$;

-- For each non-target point, the input index of the nearest target within max_distance; the lowest index breaks ties.
-- Optionally, squared_radii limits the distance per target, and cluster_labels restricts a point to targets with its label.
-- is_target is in grid order. The other arrays and the result are in input order.
CREATE FUNCTION find_nearest_in_grid(grid grid, is_target boolean[], max_distance float8, squared_radii float8[],
                                     cluster_labels integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_points float8[] := grid.points;
    c_axis_count constant integer := array_length(v_points, 1);
    v_input_indexes integer[] := grid.input_indexes;
    v_cell_ends integer[] := grid.cell_ends;
    v_cell_blocks integer[] := grid.cell_blocks;
    v_neighbor_ranges integer_list[] := grid.neighbor_ranges;
    v_xy point[] := grid.xy;
    v_zw point[] := grid.zw;
    v_point_xy point;
    v_point_zw point;
    v_prefilter_distance float8;
    v_targets integer[];
    v_target_ends integer[];
    v_nearest integer[] := array_fill(NULL::integer, ARRAY[cardinality(v_input_indexes)]);
    v_cell_ranges integer[];
    v_candidates integer[];
    v_target integer;
    v_min_squared_distance float8;
    v_squared_distance float8;
BEGIN
    SELECT * INTO v_targets, v_target_ends FROM index_selected_points(v_cell_ends, is_target);
    FOR cell IN 1 .. cardinality(v_cell_ends) LOOP
        CONTINUE WHEN v_cell_ends[cell] - coalesce(v_cell_ends[cell - 1], 0)
                      = v_target_ends[cell] - coalesce(v_target_ends[cell - 1], 0);
        v_cell_ranges := v_neighbor_ranges[v_cell_blocks[cell]];
        v_candidates := '{}';
        FOR i IN 1 .. cardinality(v_cell_ranges) BY 2 LOOP
            FOR target IN coalesce(v_target_ends[v_cell_ranges[i] - 1], 0) + 1 .. v_target_ends[v_cell_ranges[i + 1]] LOOP
                v_candidates := v_candidates || v_targets[target];
            END LOOP;
        END LOOP;
        CONTINUE WHEN cardinality(v_candidates) = 0;

        FOR point IN coalesce(v_cell_ends[cell - 1], 0) + 1 .. v_cell_ends[cell] LOOP
            CONTINUE WHEN is_target[point];
            v_min_squared_distance := max_distance ^ 2;
            v_prefilter_distance := max_distance * 1.000000001;
            v_point_xy := v_xy[point];
            v_point_zw := v_zw[point];
            FOREACH v_target IN ARRAY v_candidates LOOP
                CONTINUE WHEN approximate_distance(v_point_xy, v_point_zw, v_xy, v_zw, v_target) > v_prefilter_distance;
                v_squared_distance := compute_squared_distance(v_points, point, v_points, v_target, c_axis_count);
                CONTINUE WHEN v_squared_distance > v_min_squared_distance
                    OR (v_squared_distance = v_min_squared_distance
                        AND v_nearest[v_input_indexes[point]] < v_input_indexes[v_target])
                    OR v_squared_distance > squared_radii[v_input_indexes[v_target]]
                    OR cluster_labels[v_input_indexes[point]] <> cluster_labels[v_input_indexes[v_target]];
                v_min_squared_distance := v_squared_distance;
                v_prefilter_distance := sqrt(v_min_squared_distance) * 1.000000001;
                v_nearest[v_input_indexes[point]] := v_input_indexes[v_target];
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN v_nearest;
END $$;

-- find_nearest_in_grid, with points and is_target in input order.
CREATE FUNCTION find_nearest_targets(points float8[], is_target boolean[], max_distance float8, squared_radii float8[],
                                     cluster_labels integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    v_grid grid := make_grid(points, max_distance);
BEGIN
    RETURN find_nearest_in_grid(v_grid, ARRAY(SELECT is_target[unnest(v_grid.input_indexes)]), max_distance, squared_radii,
                                cluster_labels);
END $$;
