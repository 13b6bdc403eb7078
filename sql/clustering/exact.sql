-- Exact DBSCAN. Each partition contains a box of the space and a halo of width 2 * eps, so it determines exactly which points of
-- the box, and which of their neighbors, are core points. A core point in a halo is a merge edge between two local clusters.

-- SQL for a point's home partition, and for all partitions that contain it. Unless options.partitions is set, a region is not
-- split if more than half of its points would be in the halo.
CREATE FUNCTION split_region(options options, source source_description, region_filter text, halo_width float8,
                             first_partition_id integer, partition_count integer,
                             OUT home_partition_id_sql text, OUT partition_ids_sql text)
LANGUAGE plpgsql AS $$
DECLARE
    v_axis text;
    v_cut_point_sql text;
    v_halo_fraction numeric;
    v_lower record;
    v_upper record;
BEGIN
    home_partition_id_sql := first_partition_id;
    partition_ids_sql := format('ARRAY[%s]', first_partition_id);
    IF partition_count = 1 THEN
        RETURN;
    END IF;
    EXECUTE format($q$
        SELECT axis, quote_literal(cut_point) || '::float8' AS cut_point_sql,
               (SELECT avg((abs(x - cut_point) <= $2)::integer) FROM unnest(axis_values) x) AS halo_fraction
        FROM (SELECT axis, array_agg(x) AS axis_values, percentile_disc($1) WITHIN GROUP (ORDER BY x) AS cut_point
              FROM (SELECT unnest(ARRAY[%s]) AS axis, unnest(ARRAY[%s]) AS x
                    FROM pg_temp.sqlmine_sampled_points WHERE %s) coordinates
              GROUP BY axis) cut_points
        ORDER BY halo_fraction, axis LIMIT 1$q$,
        render_axes(options, source, '{{name:literal}}'), render_axes(options, source, '{{name}}'), region_filter)
    INTO v_axis, v_cut_point_sql, v_halo_fraction USING (partition_count / 2)::float8 / partition_count, halo_width;
    IF v_axis IS NULL OR v_halo_fraction > 0.5 AND options.partitions IS NULL THEN
        RETURN;
    END IF;
    v_lower := split_region(options, source, format('%s AND %s < %s', region_filter, v_axis, v_cut_point_sql), halo_width,
                            first_partition_id, partition_count / 2);
    v_upper := split_region(options, source, format('%s AND %s >= %s', region_filter, v_axis, v_cut_point_sql), halo_width,
                            first_partition_id + partition_count / 2, partition_count - partition_count / 2);
    home_partition_id_sql := render_sql(
        'CASE WHEN {{axis}} < {{cut_point}} THEN {{lower}} ELSE {{upper}} END',
        jsonb_build_object('axis', v_axis, 'cut_point', v_cut_point_sql,
                           'lower', v_lower.home_partition_id_sql, 'upper', v_upper.home_partition_id_sql));
    partition_ids_sql := render_sql(
        'array_cat(CASE WHEN {{axis}} <= {{cut_point}} + {{halo_width:literal}} THEN {{lower}} END, '
        'CASE WHEN {{axis}} >= {{cut_point}} - {{halo_width:literal}} THEN {{upper}} END)',
        jsonb_build_object('axis', v_axis, 'cut_point', v_cut_point_sql, 'halo_width', halo_width::text,
                           'lower', v_lower.partition_ids_sql, 'upper', v_upper.partition_ids_sql));
END $$;

-- Returns a per-task query with one row per partition and group, and one array per column, ordered by id.
CREATE FUNCTION partition_space(run run, halo_width float8, has_model boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_task_count integer := CASE WHEN (run.plan).is_parallel THEN cardinality((run.plan).task_ids) ELSE 1 END;
    v_partition_count integer := coalesce((run.options).partitions,
                                          v_task_count * greatest(1, ceil((run.plan).row_count / 10 / 250000.0 / v_task_count)));
    v_order_by text := CASE WHEN has_model THEN 'ORDER BY rank, id' ELSE 'ORDER BY id' END;
    v_routing record;
BEGIN
    PERFORM sample_points(run, CASE WHEN v_partition_count > 1 THEN least(500 * v_partition_count, 50000) ELSE 0 END);
    v_routing := split_region(run.options, run.source, 'true', halo_width * 1.001, 0, v_partition_count);
    PERFORM update_run_log(jsonb_build_object('partitions', regexp_count(v_routing.partition_ids_sql, 'ARRAY')));
    RETURN render_sql($q$
        SELECT task_id, {{partition_id}} AS partition_id, {{group_names}} array_agg(id {{order_by}}) AS id, {{coordinate_arrays}},
               array_agg(is_home {{order_by}}) AS is_home, array_agg(is_replicated {{order_by}}) AS is_replicated {{model_arrays}}
        FROM {{routed_points}} routed WHERE {{task_filter}} GROUP BY task_id, {{group_names}} routed.partition_id$q$,
        jsonb_build_object(
        'group_names', list_group_names(run.source),
        -- Each group of a partition is clustered by itself, so it needs its own id.
        'partition_id', CASE WHEN (run.options).group_by IS NULL THEN 'partition_id' ELSE format(
            '(row_number() OVER (PARTITION BY task_id) * %s + array_position(%L::integer[], task_id))::integer',
            cardinality((run.plan).task_ids), (run.plan).task_ids) END,
        'task_filter', build_task_filter(run.plan, 'task_id'),
        'order_by', v_order_by,
        'coordinate_arrays', render_coordinates(run.options, run.source, 'array_agg({{name}} ' || v_order_by || ') AS {{name}}'),
        'model_arrays', CASE WHEN has_model THEN render_sql(
            ', array_agg(cluster {{order_by}}) AS cluster, array_agg(radius ^ 2 {{order_by}}) AS squared_radii, '
            'array_agg(rank IS NOT NULL {{order_by}}) AS is_model', jsonb_build_object('order_by', v_order_by)) END,
        'routed_points', repartition_rows(run.plan,
            format('partition_id integer, is_home boolean, is_replicated boolean, %s id %s, %s, '
                   'rank bigint, cluster integer, radius float8', list_group_definitions(run.source),
                   format_point_id_type(run.source), render_coordinates(run.options, run.source, '{{name}} float8')),
            render_sql($q$
                SELECT ({{task_ids:literal}}::integer[])[1 + partition_id % {{task_count}}] AS task_id, partition_id,
                       partition_id = home_partition_id AS is_home, cardinality(partition_ids) > 1 AS is_replicated,
                       {{group_names}} id, {{coordinate_columns}}, rank, cluster, radius
                FROM (SELECT unnest(partition_ids) AS partition_id, *
                      FROM (SELECT {{partition_ids}} AS partition_ids, {{home_partition_id}} AS home_partition_id, *
                            FROM pg_temp.sqlmine_points {{fence}}) points) replicas$q$, jsonb_build_object(
                'task_ids', (run.plan).task_ids::text,
                'group_names', list_group_names(run.source),
                'task_count', cardinality((run.plan).task_ids),
                'coordinate_columns', render_coordinates(run.options, run.source, '{{name}}'),
                'partition_ids', v_routing.partition_ids_sql,
                'home_partition_id', v_routing.home_partition_id_sql,
                'fence', build_optimization_fence(run.plan))))));
END $$;

-- Each row of pg_temp.sqlmine_labeled_points contains one partition's points. (partition_id, local_label) identifies a local
-- cluster.
CREATE FUNCTION store_labels(run run, query text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_columns text := format('task_id integer, partition_id integer, %s id %s, %s, is_home boolean[], '
                             'is_replicated boolean[], local_label integer[], is_core boolean[]',
                             list_group_definitions(run.source),
                             format_column_type((run.source).point_id, is_array => true),
                             render_coordinates(run.options, run.source, '{{name}} float8[]'));
BEGIN
    PERFORM create_temporary_table('cluster_components', '(node bigint, component bigint)');
    PERFORM create_task_table(run.plan, 'labeled_points', v_columns);
    PERFORM fill_task_table(run.plan, 'labeled_points', v_columns, query);
    PERFORM log_stage('cluster', 'clustered each partition');
END $$;

-- A FROM item with one row per labeled point: task_id, its local cluster as "node" (of the merge graph), group_names and
-- column_names.
CREATE FUNCTION build_labeled_points_sql(plan execution_plan, column_names text[], group_names text DEFAULT '')
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT format('(SELECT task_id, (partition_id::bigint << 32) + unnest(local_label) AS node, %s %s '
                  'FROM pg_temp.sqlmine_labeled_points WHERE %s) labeled', group_names,
                  render_names(column_names, 'unnest({{name:identifier}}) AS {{name:identifier}}', ', '),
                  build_task_filter(plan, 'task_id'))
$$;

CREATE FUNCTION cluster_exactly(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_eps float8 := convert_to_chord((run.options).eps, is_haversine(run.options));
BEGIN
    PERFORM store_labels(run, render_sql($q$
        SELECT p.*, labels.*
        FROM ({{partitions}}) p,
             LATERAL sqlmine_internal.cluster_partition(ARRAY[{{axes}}], {{eps:literal}}, {{min_points}}) labels$q$,
        jsonb_build_object(
            'partitions', partition_space(run, 2 * v_eps, has_model => false),
            'axes', render_axes(run.options, run.source, '{{name}}'),
            'eps', v_eps::text,
            'min_points', (run.options).min_points)));
    EXECUTE format($q$
        INSERT INTO pg_temp.sqlmine_cluster_components
        SELECT components.*
        FROM (SELECT array_agg(from_node), array_agg(to_node)
              FROM (SELECT DISTINCT min(node), unnest(array_agg(node)) FROM run_query($1) AS replicas (node bigint, id %s)
                    GROUP BY id) merge_edges (from_node, to_node)) edge_arrays (from_nodes, to_nodes),
             find_connected_components(from_nodes, to_nodes) components$q$, format_point_id_type(run.source))
    USING format('SELECT node, id FROM %s WHERE is_replicated AND is_core',
                 build_labeled_points_sql(run.plan, '{id, is_replicated, is_core}'));
END $$;

-- Union-find over the edges (from_nodes[i], to_nodes[i]). A component is identified by one of its nodes.
CREATE FUNCTION find_connected_components(from_nodes bigint[], to_nodes bigint[]) RETURNS TABLE (node bigint, component bigint)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    v_nodes bigint[] := ARRAY(SELECT unnest(from_nodes) UNION SELECT unnest(to_nodes) ORDER BY 1);
    v_parents integer[] := ARRAY(SELECT generate_subscripts(v_nodes, 1));
    v_roots integer[];
BEGIN
    FOR v_roots IN SELECT ARRAY[width_bucket(unnest(from_nodes), (SELECT v_nodes[:])),
                                width_bucket(unnest(to_nodes), (SELECT v_nodes[:]))] LOOP
        FOR endpoint IN 1 .. 2 LOOP
            WHILE v_parents[v_roots[endpoint]] <> v_roots[endpoint] LOOP
                v_parents[v_roots[endpoint]] := v_parents[v_parents[v_roots[endpoint]]];
                v_roots[endpoint] := v_parents[v_roots[endpoint]];
            END LOOP;
        END LOOP;
        v_parents[greatest(v_roots[1], v_roots[2])] := least(v_roots[1], v_roots[2]);
    END LOOP;
    FOR i IN 1 .. cardinality(v_nodes) LOOP
        v_parents[i] := v_parents[v_parents[i]];
        node := v_nodes[i];
        component := v_nodes[v_parents[i]];
        RETURN NEXT;
    END LOOP;
END $$;
