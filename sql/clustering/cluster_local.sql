-- The clustering kernel: DBSCAN on a grid (Gunawan, 2013). It reads no table. The input points are ordered by id.
CREATE FUNCTION cluster_partition(points float8[], eps float8, min_points integer,
                                  OUT cluster_labels integer[], OUT is_core boolean[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    IF prefers_projections(points, eps) THEN
        SELECT * INTO cluster_labels, is_core FROM cluster_by_projections(points, eps, min_points);
    ELSE
        SELECT * INTO cluster_labels, is_core FROM cluster_by_grid(points, eps, min_points);
    END IF;
END $$;

-- A cluster's label is the index of one of its cells.
CREATE FUNCTION cluster_by_grid(points float8[], eps float8, min_points integer,
                                OUT cluster_labels integer[], OUT is_core boolean[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_grid grid := make_grid(points, eps);
    v_input_indexes integer[] := v_grid.input_indexes;
    v_cell_ends integer[] := v_grid.cell_ends;
    v_is_core_in_grid boolean[] := find_cores(v_grid, eps, min_points);
    v_roots integer[] := connect_cells(v_grid, v_is_core_in_grid, eps);
    v_nearest_cores integer[] := find_nearest_in_grid(v_grid, v_is_core_in_grid, eps, NULL, NULL);
BEGIN
    cluster_labels := array_fill(NULL::integer, ARRAY[cardinality(v_input_indexes)]);
    FOR cell IN 1 .. cardinality(v_cell_ends) LOOP
        CONTINUE WHEN v_roots[cell] IS NULL;
        FOR point IN coalesce(v_cell_ends[cell - 1], 0) + 1 .. v_cell_ends[cell] LOOP
            cluster_labels[v_input_indexes[point]] := v_roots[cell];
        END LOOP;
    END LOOP;
    -- A non-core point in a cell with a core point always has a nearest_core.
    SELECT array_agg(coalesce(cluster_labels[nearest_core], cell_label)),
           array_agg(cell_label IS NOT NULL AND nearest_core IS NULL)
    INTO cluster_labels, is_core
    FROM (SELECT unnest(cluster_labels), unnest(v_nearest_cores)) point_labels (cell_label, nearest_core);
END $$;

-- Returns the core flags in grid order. A cell with at least min_points points needs no distance test. For any other point,
-- the scan stops when it has min_points neighbors, or too few candidates remain.
CREATE FUNCTION find_cores(grid grid, eps float8, min_points integer) RETURNS boolean[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_points float8[] := grid.points;
    c_axis_count constant integer := array_length(v_points, 1);
    c_squared_eps constant float8 := eps ^ 2;
    v_cell_ends integer[] := grid.cell_ends;
    v_cell_blocks integer[] := grid.cell_blocks;
    v_neighbor_ranges integer_list[] := grid.neighbor_ranges;
    v_is_core boolean[] := array_fill(true, ARRAY[array_length(v_points, 2)]);
    v_cell_start integer;
    v_cell_ranges integer[];
    v_xy point[] := grid.xy;
    v_zw point[] := grid.zw;
    v_point_xy point;
    v_point_zw point;
    c_accept_distance constant float8 := CASE WHEN c_axis_count <= 4 THEN eps * 0.999999999 ELSE 0 END;
    c_reject_distance constant float8 := eps * 1.000000001;
    v_point_ranges integer[];  -- the first and last point of each range of candidate neighbors
    v_candidate_count integer;
    v_remaining_count integer;
    v_required_count integer;
BEGIN
    FOR cell IN 1 .. cardinality(v_cell_ends) LOOP
        v_cell_start := coalesce(v_cell_ends[cell - 1], 0) + 1;
        CONTINUE WHEN v_cell_ends[cell] - v_cell_start + 1 >= min_points;
        v_cell_ranges := v_neighbor_ranges[v_cell_blocks[cell]];
        -- The first range contains the cell itself, whose points need no distance test.
        v_point_ranges := ARRAY[v_cell_ends[cell] + 1, v_cell_ends[v_cell_ranges[2]],
                                coalesce(v_cell_ends[v_cell_ranges[1] - 1], 0) + 1, v_cell_start - 1];
        v_candidate_count := v_point_ranges[2] - v_point_ranges[1] + v_point_ranges[4] - v_point_ranges[3] + 2;
        FOR i IN 3 .. cardinality(v_cell_ranges) BY 2 LOOP
            v_point_ranges[i + 2] := coalesce(v_cell_ends[v_cell_ranges[i] - 1], 0) + 1;
            v_point_ranges[i + 3] := v_cell_ends[v_cell_ranges[i + 1]];
            v_candidate_count := v_candidate_count + v_point_ranges[i + 3] - v_point_ranges[i + 2] + 1;
        END LOOP;

        <<points>>
        FOR point IN v_cell_start .. v_cell_ends[cell] LOOP
            v_required_count := min_points - (v_cell_ends[cell] - v_cell_start + 1);
            v_remaining_count := v_candidate_count;
            v_point_xy := v_xy[point];
            v_point_zw := v_zw[point];
            FOR i IN 1 .. cardinality(v_point_ranges) BY 2 LOOP
                EXIT WHEN v_remaining_count < v_required_count;
                FOR candidate IN v_point_ranges[i] .. v_point_ranges[i + 1] LOOP
                    CONTINUE WHEN CASE width_bucket(approximate_distance(v_point_xy, v_point_zw, v_xy, v_zw, candidate),
                                                    c_accept_distance, c_reject_distance, 1)
                        WHEN 2 THEN true
                        WHEN 0 THEN false
                        ELSE compute_squared_distance(v_points, point, v_points, candidate, c_axis_count) > c_squared_eps END;
                    CONTINUE points WHEN v_required_count = 1;
                    v_required_count := v_required_count - 1;
                END LOOP;
                v_remaining_count := v_remaining_count - (v_point_ranges[i + 1] - v_point_ranges[i] + 1);
            END LOOP;
            v_is_core[point] := false;
        END LOOP;
    END LOOP;
    RETURN v_is_core;
END $$;

-- For each cell with a core point, the lowest cell of its cluster, by union-find. Pass 1 tests one pair of points per pair of
-- cells, which merges most cells. Pass 2 searches exhaustively, but only between cells that are still in different sets.
CREATE FUNCTION connect_cells(grid grid, is_core boolean[], eps float8) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_axis_count constant integer := array_length(grid.points, 1);
    c_squared_eps constant float8 := eps ^ 2;
    v_cell_blocks integer[] := grid.cell_blocks;
    v_neighbor_ranges integer_list[] := grid.neighbor_ranges;
    v_core_points float8[];
    v_core_ends integer[];
    v_parents integer[];
    v_core_cells integer[];
    v_cell_ranges integer[];
    v_cell integer;
    v_root integer;
    v_neighbor_root integer;
BEGIN
    SELECT select_points(grid.points, selected_indexes), selected_cell_ends INTO v_core_points, v_core_ends
    FROM index_selected_points(grid.cell_ends, is_core);
    v_parents := ARRAY(SELECT CASE WHEN v_core_ends[cell] > coalesce(v_core_ends[cell - 1], 0) THEN cell END
                       FROM generate_subscripts(v_core_ends, 1) cell);
    v_core_cells := array_remove(v_parents, NULL);
    FOR pass IN 1 .. 2 LOOP
        FOREACH v_cell IN ARRAY v_core_cells LOOP
            v_cell_ranges := v_neighbor_ranges[v_cell_blocks[v_cell]];
            v_root := v_parents[v_cell];
            WHILE v_parents[v_root] <> v_root LOOP
                v_root := v_parents[v_root];
            END LOOP;
            FOR i IN 1 .. cardinality(v_cell_ranges) BY 2 LOOP
                FOR neighbor IN v_cell_ranges[i] .. least(v_cell_ranges[i + 1], v_cell - 1) LOOP
                    CONTINUE WHEN (v_parents[neighbor] <> v_root) IS NOT TRUE;
                    v_neighbor_root := neighbor;
                    WHILE v_parents[v_neighbor_root] <> v_neighbor_root LOOP
                        v_parents[v_neighbor_root] := v_parents[v_parents[v_neighbor_root]];
                        v_neighbor_root := v_parents[v_neighbor_root];
                    END LOOP;
                    CONTINUE WHEN v_neighbor_root = v_root OR NOT CASE pass
                        WHEN 1 THEN compute_squared_distance(v_core_points, v_core_ends[v_cell],
                                                             v_core_points, v_core_ends[neighbor], c_axis_count) <= c_squared_eps
                        ELSE has_pair_within_eps(v_core_points, coalesce(v_core_ends[v_cell - 1], 0) + 1, v_core_ends[v_cell],
                                                 coalesce(v_core_ends[neighbor - 1], 0) + 1, v_core_ends[neighbor],
                                                 c_squared_eps) END;
                    v_parents[greatest(v_root, v_neighbor_root)] := least(v_root, v_neighbor_root);
                    v_root := least(v_root, v_neighbor_root);
                END LOOP;
            END LOOP;
        END LOOP;
        -- A parent's index never exceeds its child's, so one ascending scan compresses every path.
        FOREACH v_cell IN ARRAY v_core_cells LOOP
            v_parents[v_cell] := v_parents[v_parents[v_cell]];
        END LOOP;
    END LOOP;
    RETURN v_parents;
END $$;

-- Whether any point in first_a .. last_a is within eps of any point in first_b .. last_b.
CREATE FUNCTION has_pair_within_eps(points float8[], first_a integer, last_a integer, first_b integer, last_b integer,
                                    squared_eps float8) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_axis_count constant integer := array_length(points, 1);
BEGIN
    IF (last_a - first_a + 1)::bigint * (last_b - first_b + 1) > 1000 THEN
        RETURN has_pair_by_bisection(select_points(points, ARRAY(SELECT generate_series(first_a, last_a))),
                                     select_points(points, ARRAY(SELECT generate_series(first_b, last_b))), squared_eps);
    END IF;
    FOR i IN first_a .. last_a LOOP
        FOR j IN first_b .. last_b LOOP
            IF compute_squared_distance(points, i, points, j, c_axis_count) <= squared_eps THEN
                RETURN true;
            END IF;
        END LOOP;
    END LOOP;
    RETURN false;
END $$;

-- The same test for two dense cells. Unless their bounding boxes are more than eps apart, it bisects the wider box and recurses.
CREATE FUNCTION has_pair_by_bisection(a float8[], b float8[], squared_eps float8) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_widest record;
    v_is_in_lower_half boolean[];
BEGIN
    IF compute_squared_distance(a, 1, b, 1, array_length(a, 1)) <= squared_eps THEN
        RETURN true;
    END IF;
    SELECT sum(greatest(minima[1] - maxima[2], minima[2] - maxima[1], 0) ^ 2) OVER () AS squared_box_distance, axis,
           maxima[1] - minima[1] >= maxima[2] - minima[2] AS is_a_wider, minima, maxima
    INTO v_widest
    FROM generate_subscripts(a, 1) axis,
         LATERAL (SELECT min(x), max(x) FROM (SELECT unnest(a[axis : axis])) coordinates (x)) range_a,
         LATERAL (SELECT min(x), max(x) FROM (SELECT unnest(b[axis : axis])) coordinates (x)) range_b,
         LATERAL (SELECT ARRAY[range_a.min, range_b.min], ARRAY[range_a.max, range_b.max]) bounds (minima, maxima)
    ORDER BY greatest(maxima[1] - minima[1], maxima[2] - minima[2]) DESC LIMIT 1;
    IF v_widest.squared_box_distance > squared_eps * 1.000000001 OR v_widest.minima = v_widest.maxima THEN
        RETURN false;
    ELSIF NOT v_widest.is_a_wider THEN
        RETURN has_pair_by_bisection(b, a, squared_eps);
    END IF;
    v_is_in_lower_half := ARRAY(SELECT x <= (v_widest.minima[1] + v_widest.maxima[1]) / 2 AND x < v_widest.maxima[1]
                                FROM (SELECT unnest(a[v_widest.axis : v_widest.axis])) coordinates (x));
    RETURN has_pair_by_bisection(select_points(a, array_positions(v_is_in_lower_half, true)), b, squared_eps)
           OR has_pair_by_bisection(select_points(a, array_positions(v_is_in_lower_half, false)), b, squared_eps);
END $$;
