-- DBDC (Januzaj, Kriegel and Pfeifle, 2003): each site clusters its local points, and sends only a model of them.

-- SQL for a point's site and task. Without options.site, a site is a shard or, on one node, a hash partition by id.
CREATE FUNCTION route_sites(options options, plan execution_plan, OUT site_sql text, OUT task_id_sql text)
LANGUAGE plpgsql AS $$
DECLARE
    v_distribution_column text := nullif(get_distribution_column(plan, options.source), '');
BEGIN
    site_sql := CASE WHEN options.site IS NULL THEN format('hash %% %s', coalesce(options.partitions, 1))
                     ELSE 'coalesce(site_value::text, ''NULL'')' END;
    task_id_sql := build_task_id_sql(plan, format('hashtext((%s)::text) & 2147483647', site_sql));
    IF v_distribution_column = coalesce(options.site, v_distribution_column) THEN
        PERFORM require_option(options.id IS NOT NULL, 'id', options.id,
                               'specified for a distributed source, because numbering its rows would move them off their shards');
        SELECT CASE WHEN options.site IS NULL THEN routing.shard_index_sql ELSE site_sql END, routing.task_id_sql
        INTO site_sql, task_id_sql
        FROM build_shard_routing_sql(plan, options.source, 'distribution_value') routing;
    END IF;
END $$;

-- Per site, the fraction of a point's neighbors that are at the same site. Each site sends a sketch: 2,048 signed sums of its
-- point counts in coarse cells. The inner product of two sketches estimates the number of pairs of points in the same cell.
CREATE FUNCTION estimate_site_fractions(options options, source source_description, eps float8) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH sketches AS MATERIALIZED (
            SELECT * FROM run_query(format($q$
                SELECT site, cell & 2047, sum(1 - (cell >> 10 & 2))::float8, count(*)
                FROM (SELECT site, hashint8extended(hash_array_extended((ARRAY[%s])[:3], 0), 0) AS cell
                      FROM pg_temp.sqlmine_points) cells
                GROUP BY 1, 2$q$, render_axes(options, source, 'floor({{name}} / ' || quote_literal(3 * eps) || ')')))
                AS sketches (site text, bucket bigint, signed_sum float8, point_count bigint)
        ), pair_counts AS (
            SELECT site, sum(point_count) AS point_count, sum(signed_sum * signed_sum) - sum(point_count) AS local_pair_count,
                   sum(signed_sum * bucket_total) - sum(point_count) AS total_pair_count
            FROM (SELECT *, sum(signed_sum) OVER (PARTITION BY bucket) AS bucket_total FROM sketches) buckets GROUP BY site
        )
        SELECT jsonb_object_agg(site, CASE WHEN fraction > 0.8 THEN 1 ELSE fraction END)
        FROM (SELECT site, greatest(CASE WHEN total_pair_count > 0 THEN local_pair_count / total_pair_count ELSE 1 END,
                                    point_count / sum(point_count) OVER ())
              FROM pair_counts) fractions (site, fraction));
END $$;

-- DBDC steps 1 to 3, at one site. The site has only site_fraction of each neighborhood, so min_points is scaled down. If the
-- result is small enough to occur by chance, a core point instead needs four points within a larger radius.
CREATE FUNCTION build_site_model(points float8[], eps float8, min_points integer, site_fraction float8, feature_count integer,
                           OUT is_core boolean[], OUT assignments integer[], OUT centroids float8[], OUT radii float8[],
                           OUT sizes integer[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    c_point_count constant integer := array_length(points, 2);
    c_min_neighbors constant integer := greatest(round((min_points - 1) * site_fraction), least(min_points - 1, 3));
    c_local_eps constant float8 :=
        eps * greatest(1, c_min_neighbors / greatest((min_points - 1) * site_fraction, 1e-9)) ^ (1.0 / feature_count);
    v_cluster_labels integer[];
    v_specific_cores integer[];
    v_previous_assignments integer[];
BEGIN
    SELECT * INTO v_cluster_labels, is_core FROM cluster_partition(points, c_local_eps, c_min_neighbors + 1);
    v_specific_cores := select_specific_cores(make_grid(points, c_local_eps), is_core, c_local_eps);
    centroids := select_points(points, v_specific_cores);
    assignments := array_fill(NULL::integer, ARRAY[c_point_count]);
    IF centroids IS NULL THEN
        RETURN;
    END IF;

    -- Lloyd's algorithm. A border point is at most 2 * c_local_eps from a specific core point.
    FOR iteration IN 1 .. 4 LOOP
        v_previous_assignments := assignments;
        assignments := ARRAY(
            SELECT CASE WHEN v_cluster_labels[i] IS NOT NULL THEN coalesce(nearest - c_point_count, v_previous_assignments[i]) END
            FROM unnest((find_nearest_targets(
                     concatenate_points(points, centroids),
                     array_fill(false, ARRAY[c_point_count]) || array_fill(true, ARRAY[cardinality(v_specific_cores)]),
                     c_local_eps * 2.001, NULL,
                     v_cluster_labels || ARRAY(SELECT v_cluster_labels[unnest(v_specific_cores)])))[: c_point_count])
                 WITH ORDINALITY nearest_centroids (nearest, i));
        EXIT WHEN assignments = v_previous_assignments;
        centroids := ARRAY(
            SELECT ARRAY(SELECT coalesce(mean, centroids[axis][centroid]) FROM generate_subscripts(v_specific_cores, 1) centroid
                         LEFT JOIN (SELECT assignments[i], avg(points[axis][i]) FROM generate_series(1, c_point_count) i
                                    GROUP BY 1) means (centroid, mean) USING (centroid)
                         ORDER BY centroid)
            FROM generate_subscripts(points, 1) axis);
    END LOOP;
    SELECT array_agg(radius ORDER BY centroid), array_agg(size ORDER BY centroid) INTO radii, sizes
    FROM generate_subscripts(v_specific_cores, 1) centroid
    LEFT JOIN (SELECT assignments[i],
                      sqrt(max(compute_squared_distance(points, i, centroids, assignments[i], array_length(points, 1)))), count(*)
               FROM generate_series(1, c_point_count) i GROUP BY 1) members (centroid, radius, size) USING (centroid);
END $$;

CREATE FUNCTION concatenate_points(a float8[], b float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY(SELECT ARRAY(SELECT unnest(a[axis : axis]) UNION ALL SELECT unnest(b[axis : axis]))
             FROM generate_subscripts(a, 1) axis);

-- Greedily selects, in id order, each core point that is not within eps of an already selected point.
CREATE FUNCTION select_specific_cores(grid grid, is_core boolean[], eps float8) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_points float8[] := grid.points;
    c_axis_count constant integer := array_length(v_points, 1);
    v_cell_ends integer[] := grid.cell_ends;
    v_cell_blocks integer[] := grid.cell_blocks;
    v_neighbor_ranges integer_list[] := grid.neighbor_ranges;
    v_is_covered boolean[] := array_fill(false, ARRAY[array_length(v_points, 2)]);
    v_core record;
    v_cell_ranges integer[];
    v_specific_cores integer[] := '{}'::integer[];
BEGIN
    FOR v_core IN
        SELECT input_index, grid_index::integer, width_bucket(grid_index::integer - 1, (SELECT v_cell_ends[:])) + 1 AS cell
        FROM unnest(grid.input_indexes) WITH ORDINALITY indexes (input_index, grid_index)
        WHERE is_core[input_index] ORDER BY input_index
    LOOP
        CONTINUE WHEN v_is_covered[v_core.grid_index];
        v_specific_cores := v_specific_cores || v_core.input_index;
        v_cell_ranges := v_neighbor_ranges[v_cell_blocks[v_core.cell]];
        FOR i IN 1 .. cardinality(v_cell_ranges) BY 2 LOOP
            FOR candidate IN coalesce(v_cell_ends[v_cell_ranges[i] - 1], 0) + 1 .. v_cell_ends[v_cell_ranges[i + 1]] LOOP
                CONTINUE WHEN v_is_covered[candidate]
                    OR compute_squared_distance(v_points, v_core.grid_index, v_points, candidate, c_axis_count) > eps ^ 2;
                v_is_covered[candidate] := true;
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN v_specific_cores;
END $$;

-- DBDC step 5, at one site. site_clusters has the global cluster of each of this site's representatives. centroids, radii and
-- clusters describe the representatives of all sites.
CREATE FUNCTION relabel_site(points float8[], assignments integer[], site_clusters integer[], centroids float8[], radii float8[],
                             clusters integer[], eps float8) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off AS $$
DECLARE
    v_noise_indexes integer[] := array_positions(assignments, NULL);
    v_max_radius float8 := (SELECT greatest(max(radius), eps) FROM unnest(radii) radius);
    v_labels integer[] := ARRAY(SELECT site_clusters[unnest(assignments)]);
    v_nearest integer[];
BEGIN
    IF v_noise_indexes <> '{}' AND radii <> '{}' THEN
        v_nearest := find_nearest_targets(
            concatenate_points(centroids, select_points(points, v_noise_indexes)),
            array_fill(true, ARRAY[cardinality(radii)]) || array_fill(false, ARRAY[cardinality(v_noise_indexes)]),
            v_max_radius, ARRAY(SELECT unnest(radii) ^ 2), NULL);
        FOR i IN 1 .. cardinality(v_noise_indexes) LOOP
            v_labels[v_noise_indexes[i]] := clusters[v_nearest[cardinality(radii) + i]];
        END LOOP;
    END IF;
    RETURN v_labels;
END $$;

CREATE FUNCTION cluster_by_sites(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    v_eps float8 := convert_to_chord(c_options.eps, is_haversine(c_options));
    v_site_fractions jsonb := estimate_site_fractions(c_options, run.source, v_eps);
    v_columns text := format('task_id integer, site text COLLATE "C", id %s, %s, is_core boolean[], '
                             'assignments integer[], centroids float8[], radii float8[], sizes integer[]',
                             format_column_type((run.source).point_id, is_array => true),
                             render_coordinates(c_options, run.source, '{{name}} float8[]'));
    v_model record;
BEGIN
    PERFORM require_option((c_options.global_eps >= c_options.eps / 1e5) IS NOT FALSE, 'global_eps', c_options.global_eps,
                           'at least eps / 100000');
    PERFORM create_task_table(run.plan, 'sites', v_columns);
    PERFORM fill_task_table(run.plan, 'sites', v_columns, render_sql($q$
        SELECT s.*, model.*
        FROM (SELECT task_id, site, array_agg(id ORDER BY id) AS id, {{coordinate_arrays}} FROM pg_temp.sqlmine_points
              WHERE {{task_filter}} GROUP BY task_id, site) s,
             LATERAL sqlmine_internal.build_site_model(ARRAY[{{axes}}], {{eps:literal}}, {{min_points}},
                 ({{site_fractions:literal}}::jsonb -> site)::float8, {{feature_count}}) model$q$, jsonb_build_object(
        'task_filter', build_task_filter(run.plan, 'task_id'),
        'coordinate_arrays', render_coordinates(c_options, run.source, 'array_agg({{name}} ORDER BY id) AS {{name}}'),
        'axes', render_axes(c_options, run.source, '{{name}}'),
        'eps', v_eps::text,
        'min_points', c_options.min_points,
        'site_fractions', v_site_fractions::text,
        'feature_count', cardinality((run.source).features))));
    PERFORM log_stage('model', 'built the local model of each site');

    PERFORM cluster_representatives(convert_to_chord(coalesce(c_options.global_eps, 2 * c_options.eps), is_haversine(c_options)));
    SELECT (SELECT jsonb_object_agg(site, site_clusters)
            FROM (SELECT site, array_agg(cluster ORDER BY centroid_index)::text FROM pg_temp.sqlmine_models GROUP BY site)
                 s (site, site_clusters)) AS clusters_by_site,
           transpose_matrix(array_agg(coordinates ORDER BY rank)) AS centroids, array_agg(radius ORDER BY rank) AS radii,
           array_agg(cluster ORDER BY rank) AS clusters, count(*) AS representative_count
    INTO v_model FROM pg_temp.sqlmine_models WHERE rank IS NOT NULL;
    PERFORM store_labels(run, render_sql($q$
        SELECT task_id, 0, id, {{coordinate_columns}}, array_fill(true, ARRAY[cardinality(id)]), NULL::boolean[],
               sqlmine_internal.relabel_site(ARRAY[{{axes}}], assignments,
                   ({{clusters_by_site:literal}}::jsonb ->> site)::integer[],
                   {{centroids:literal}}, {{radii:literal}}, {{clusters:literal}}, {{eps:literal}}),
               is_core
        FROM pg_temp.sqlmine_sites WHERE {{task_filter}}$q$, jsonb_build_object(
        'task_filter', build_task_filter(run.plan, 'task_id'),
        'coordinate_columns', render_coordinates(c_options, run.source, '{{name}}'),
        'axes', render_axes(c_options, run.source, '{{name}}'),
        'clusters_by_site', v_model.clusters_by_site::text,
        'centroids', v_model.centroids::text,
        'radii', v_model.radii::text,
        'clusters', v_model.clusters::text,
        'eps', v_eps::text)));

    PERFORM log_plan(jsonb_build_object(
        'is_approximate', true,
        'site_shares', v_site_fractions,
        'sites', (SELECT count(*) FROM jsonb_object_keys(v_site_fractions)),
        'representatives', v_model.representative_count,
        'share_sent', v_model.representative_count * 10.0::float8 / nullif((run.plan).row_count, 0)));
    PERFORM log_algorithm('dbdc', 'set by the algorithm option; the result is approximate');
    PERFORM emit_warning(format('dbdc is approximate; the sites sent %s representatives for %s points (%s%%)',
                                format_count(v_model.representative_count), format_count((run.plan).row_count / 10),
                                coalesce(round(v_model.representative_count * 1000.0 / nullif((run.plan).row_count, 0), 1), 0)));
END $$;

CREATE FUNCTION transpose_matrix(matrix float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE STRICT
RETURN ARRAY(SELECT ARRAY(SELECT unnest(matrix[:][j : j])) FROM generate_subscripts(matrix, 2) j);

-- DBDC step 4. min_points is 1, so an isolated representative forms a cluster. A representative to which k-means assigned no
-- points has a NULL rank.
CREATE FUNCTION cluster_representatives(eps float8) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('models', $q$AS
        SELECT *, CASE WHEN size > 0 THEN row_number() OVER (PARTITION BY size > 0 ORDER BY site, centroid_index) END AS rank,
               NULL::integer AS cluster
        FROM (SELECT site, centroid_index,
                     ARRAY(SELECT centroids[axis][centroid_index]
                           FROM generate_series(1, array_length(centroids, 1)) axis) AS coordinates,
                     radii[centroid_index] AS radius, sizes[centroid_index] AS size
              FROM run_query('SELECT site, centroids, radii, sizes FROM pg_temp.sqlmine_sites')
                       AS sites (site text, centroids float8[], radii float8[], sizes integer[]),
                   generate_subscripts(radii, 1) centroid_index) representatives$q$);
    UPDATE pg_temp.sqlmine_models m SET cluster = labels.cluster
    FROM (SELECT unnest(cluster_labels) AS cluster, generate_subscripts(cluster_labels, 1) AS rank
          FROM (SELECT transpose_matrix(array_agg(coordinates ORDER BY rank)) FROM pg_temp.sqlmine_models WHERE rank IS NOT NULL
                HAVING count(*) > 0) representatives (points),
               cluster_partition(points, eps, 1)) labels
    WHERE labels.rank = m.rank;
END $$;

CREATE FUNCTION publish_models(run run) RETURNS void
LANGUAGE sql AS $$
    SELECT publish_result(run, 'models', render_sql($q$
        SELECT site COLLATE "default" AS site,
               convert_to_features(coordinates, {{feature_count}}, {{is_haversine:literal}}) AS representative,
               convert_to_distance(radius, {{is_haversine:literal}}) AS radius, m.size, n.cluster
        FROM pg_temp.sqlmine_models m
        JOIN (SELECT DISTINCT node, cluster FROM pg_temp.sqlmine_local_clusters) n ON n.node = m.cluster
        ORDER BY rank$q$,
        jsonb_build_object('feature_count', cardinality((run.source).features), 'is_haversine', is_haversine(run.options))))
$$;
