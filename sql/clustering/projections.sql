-- DBSCAN for five or more axes, where a grid's cells are nearly all singletons and its look-up by three axes excludes little.
-- Two points within eps are also within eps along any direction. So each direction gives a bitmap of a point's candidate
-- neighbors, and only the points in the intersection of those bitmaps are compared. Bit n represents point n + 1.

-- Compares the two methods' costs, from the fraction of sampled pairs that are close along the three widest axes.
CREATE FUNCTION prefers_projections(points float8[], eps float8) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    c_point_count constant integer := array_length(points, 2);
BEGIN
    IF array_length(points, 1) < 5 OR get_setting('neighbor_search') IS NOT NULL THEN
        RETURN coalesce(get_setting('neighbor_search') = 'projections', false);
    END IF;
    RETURN (
        WITH sample AS MATERIALIZED (
            SELECT number, axis, points[axis][number] AS coordinate
            FROM generate_series(1, c_point_count, 1 + c_point_count / 100) number, generate_subscripts(points, 1) axis
        )
        SELECT avg(is_close::integer) > 0.01 + 200.0 / c_point_count
        FROM (SELECT bool_and(abs(a.coordinate - b.coordinate) <= 1.3 * eps) AS is_close
              FROM sample a JOIN sample b ON b.axis = a.axis AND b.number > a.number
              WHERE a.axis IN (SELECT axis FROM sample GROUP BY axis ORDER BY stddev_pop(coordinate) DESC LIMIT 3)
              GROUP BY a.number, b.number) pairs) IS TRUE;
END $$;

-- Splits the points into quantiles along a unit vector. Returns each point's quantile, and for each quantile the bitmap of
-- the points that may be within eps of one of its points.
CREATE FUNCTION index_direction(points float8[], direction float8[], eps float8, OUT quantiles integer[], OUT bitmaps varbit[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_point_count constant integer := array_length(points, 2);
    -- Coordinates are at most 10^12 times eps, so the margin covers the rounding of a projection.
    c_radius constant float8 := eps * 1.01;
    v_projections float8[];
    v_lower_bounds float8[];
    v_upper_bounds float8[];
    v_prefixes varbit[];
BEGIN
    v_projections := ARRAY(
        SELECT points[1][n] * direction[1] + coalesce(points[2][n] * direction[2], 0) + coalesce(points[3][n] * direction[3], 0)
               + coalesce(points[4][n] * direction[4], 0) + coalesce(points[5][n] * direction[5], 0)
               + coalesce(points[6][n] * direction[6], 0) + coalesce(points[7][n] * direction[7], 0)
               + coalesce(points[8][n] * direction[8], 0)
        FROM generate_series(1, c_point_count) n);
    v_lower_bounds := ARRAY(SELECT DISTINCT v_projections[n] FROM generate_series(1, c_point_count, 1 + c_point_count / 100) n
                    UNION SELECT min(projection) FROM unnest(v_projections) projection ORDER BY 1);
    v_upper_bounds := v_lower_bounds[2 :] || 'Infinity'::float8;
    quantiles := ARRAY(SELECT width_bucket(unnest(v_projections), (SELECT v_lower_bounds[:])));
    SELECT array_agg(prefix ORDER BY quantile) INTO v_prefixes
    FROM (SELECT quantile, bit_or(make_bitmap(array_agg(bit_index), c_point_count)) OVER (ORDER BY quantile)::varbit AS prefix
          FROM (SELECT unnest(quantiles), generate_series(0, c_point_count - 1)) numbered (quantile, bit_index)
          GROUP BY quantile) prefixes;
    FOR quantile IN 1 .. cardinality(v_lower_bounds) LOOP
        bitmaps[quantile] := v_prefixes[width_bucket(v_upper_bounds[quantile] + c_radius, v_lower_bounds)]
            # coalesce(v_prefixes[width_bucket(v_lower_bounds[quantile] - c_radius, v_lower_bounds) - 1],
                       make_empty_bitmap(c_point_count));
    END LOOP;
END $$;

-- As cluster_partition. A cluster is identified by its first core point.
CREATE FUNCTION cluster_by_projections(points float8[], eps float8, min_points integer,
                                       OUT cluster_labels integer[], OUT is_core boolean[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    c_axis_count constant integer := array_length(points, 1);
    c_point_count constant integer := array_length(points, 2);
    c_squared_eps constant float8 := eps ^ 2;
    v_direction_index record;
    v_bitmaps varbit[] := '{}'::varbit[];
    v_slots integer[];             -- for each direction and point: its element of v_bitmaps
    v_candidates varbit;
    v_zero_run text;
    v_candidate integer;
    v_neighbors integer[];
    v_border_neighbors integer_list[] := array_fill('{}'::integer_list, ARRAY[c_point_count]);
    v_unvisited varbit;            -- the core points that have no cluster yet
    v_stack integer[];
    v_stack_size integer := 0;
    v_point integer;
BEGIN
    -- The directions are the axes, and the diagonals that the rows of a Hadamard matrix give.
    FOR v_direction_index IN
        SELECT indexed.* FROM generate_series(-c_axis_count, 7) direction_number, LATERAL index_direction(points, ARRAY(
            SELECT CASE WHEN direction_number < 0 THEN (axis = -direction_number)::integer
                        ELSE (1 - 2 * (bit_count((direction_number & (axis - 1))::bit(3)) % 2)) / sqrt(c_axis_count) END
            FROM generate_series(1, c_axis_count) axis), eps) indexed
    LOOP
        v_slots := v_slots || ARRAY(SELECT unnest(v_direction_index.quantiles) + cardinality(v_bitmaps));
        v_bitmaps := v_bitmaps || v_direction_index.bitmaps;
    END LOOP;

    cluster_labels := array_fill(NULL::integer, ARRAY[c_point_count]);
    is_core := array_fill(true, ARRAY[c_point_count]);
    <<core_test>>
    FOR point IN 1 .. c_point_count LOOP
        v_candidates := v_bitmaps[v_slots[point]];
        FOR slot_index IN point + c_point_count .. cardinality(v_slots) BY c_point_count LOOP
            v_candidates := v_candidates & v_bitmaps[v_slots[slot_index]];
        END LOOP;
        v_neighbors := '{}';
        v_candidate := 0;
        -- The last zero run ends past the last point, whose distance is NULL.
        FOREACH v_zero_run IN ARRAY string_to_array(v_candidates::text, '1') LOOP
            v_candidate := v_candidate + octet_length(v_zero_run) + 1;
            IF compute_squared_distance(points, point, points, v_candidate, c_axis_count) <= c_squared_eps THEN
                v_neighbors := v_neighbors || v_candidate;
                CONTINUE core_test WHEN cardinality(v_neighbors) = min_points;
            END IF;
        END LOOP;
        is_core[point] := false;
        v_border_neighbors[point] := v_neighbors;
    END LOOP;

    v_unvisited := make_bitmap(ARRAY(SELECT unnest(array_positions(is_core, true)) - 1), c_point_count);
    FOR seed IN 1 .. c_point_count LOOP
        CONTINUE WHEN NOT is_core[seed] OR cluster_labels[seed] IS NOT NULL;
        v_stack_size := 1;
        v_stack[1] := seed;
        WHILE v_stack_size > 0 LOOP
            v_point := v_stack[v_stack_size];
            v_stack_size := v_stack_size - 1;
            v_candidates := v_unvisited;
            FOR slot_index IN v_point .. cardinality(v_slots) BY c_point_count LOOP
                v_candidates := v_candidates & v_bitmaps[v_slots[slot_index]];
            END LOOP;
            CONTINUE WHEN bit_count(v_candidates) = 0;
            v_candidate := 0;
            FOREACH v_zero_run IN ARRAY string_to_array(v_candidates::text, '1') LOOP
                v_candidate := v_candidate + octet_length(v_zero_run) + 1;
                IF compute_squared_distance(points, v_point, points, v_candidate, c_axis_count) <= c_squared_eps THEN
                    cluster_labels[v_candidate] := seed;
                    v_unvisited := set_bit(v_unvisited, v_candidate - 1, 0);
                    v_stack_size := v_stack_size + 1;
                    v_stack[v_stack_size] := v_candidate;
                END IF;
            END LOOP;
        END LOOP;
    END LOOP;

    FOR point IN 1 .. c_point_count LOOP
        CONTINUE WHEN cardinality(v_border_neighbors[point]) < 2;
        cluster_labels[point] := (
            SELECT cluster_labels[neighbor] FROM unnest(v_border_neighbors[point]) neighbor WHERE is_core[neighbor]
            ORDER BY compute_squared_distance(points, point, points, neighbor, c_axis_count), neighbor LIMIT 1);
    END LOOP;
END $$;
