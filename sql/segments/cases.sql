-- Stores the cases in the task table segment_cases, as arrays, and sums them where they are.

-- A binomial draw of how much of a row's weight is held out. Above 32 it uses a logistic approximation.
CREATE FUNCTION draw_holdout_weight(draw_key bigint, weight float8, fraction float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
DECLARE
    v_weight float8 := 0;
    v_uniform float8 := greatest(draw_uniform(draw_key, 2), 1e-10);
BEGIN
    IF weight > 32 THEN
        RETURN least(weight, greatest(0, round(
            weight * fraction + sqrt(3 * weight * fraction * (1 - fraction)) / pi() * ln(v_uniform / (1 - v_uniform)))));
    END IF;
    FOR unit_index IN 1 .. ceil(weight) LOOP
        IF draw_uniform(draw_key, 1 + unit_index) < fraction THEN
            v_weight := v_weight + least(1, weight - unit_index + 1);
        END IF;
    END LOOP;
    RETURN v_weight;
END $$;

-- A row of segment_cases has up to about ten million bins. bins[i][attribute_id] is the bin of case i, and the last column of
-- bins is its group. A class is stored as its index in source.classes, or 0. Returns the search cases per chunk.
CREATE FUNCTION store_cases(options options, source segment_source, keyed_rows_sql text) RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant text := 'task_id integer, is_holdout boolean, bins smallint[], targets float8[], weights float8[]';
    c_attribute_count constant integer := (SELECT max(attribute_id) FROM pg_temp.sqlmine_segment_attributes);
    c_chunk_count constant integer :=
        1 + floor(source.row_count * (c_attribute_count + 8) / (15e6 * get_memory_ratio()) / cardinality((source.plan).task_ids));
BEGIN
    PERFORM create_task_table(source.plan, 'segment_cases', c_columns);
    PERFORM fill_task_table(source.plan, 'segment_cases', c_columns, render_sql($q$
        SELECT task_id, is_holdout, array_agg(bins), array_agg(target), array_agg(weight)
        FROM (SELECT task_id, draw_key, bins, target, {{sides}}
              FROM (SELECT task_id, draw_key, ARRAY[{{bins}}]::smallint[] AS bins, {{target}}::float8 AS target, weight,
                           {{holdout_weight}} AS holdout_weight
                    FROM ({{keyed_rows}}) keyed_rows {{fence}}) encoded) cases
        WHERE weight > 0 GROUP BY task_id, is_holdout, (draw_key & 2147483647) % {{chunk_count}}$q$, jsonb_build_object(
        'bins', (SELECT string_agg(CASE WHEN literals IS NULL THEN '0'
                                        ELSE build_bin_sql(attribute_id, definition, type_category, literals) END,
                                   ', ' ORDER BY attribute_id)
                 FROM generate_series(1, c_attribute_count) attribute_id
                 LEFT JOIN pg_temp.sqlmine_segment_attributes USING (attribute_id)) || ', group_index',
        -- The square of a smaller number would underflow.
        'target', CASE WHEN source.classes IS NULL THEN 'CASE WHEN abs(target) < 1e-100 THEN 0 ELSE target END' ELSE format(
            'coalesce(array_position(%L::%s[], target), 0)', source.classes,
            (find_column(options.source, options.target)).type_sql) END,
        'holdout_weight', format(CASE WHEN options.weight IS NULL THEN '(draw_uniform(draw_key, 2) < %s)::integer'
                                      ELSE 'draw_holdout_weight(draw_key, weight, %s)' END, options.holdout_fraction),
        'sides', CASE WHEN options.weight IS NULL THEN 'holdout_weight > 0 AS is_holdout, weight' ELSE
            'unnest(ARRAY[false, true]) AS is_holdout, unnest(ARRAY[weight - holdout_weight, holdout_weight]) AS weight' END,
        'keyed_rows', keyed_rows_sql, 'fence', build_optimization_fence(source.plan),
        'chunk_count', c_chunk_count)));
    PERFORM drop_work_relations('segment_rows');
    RETURN source.row_count * (1 - options.holdout_fraction) / c_chunk_count / cardinality((source.plan).task_ids);
END $$;

-- Groups the cases that satisfy filter_sql by each of key_sqls, and sums up to four measures. The expressions may refer to
-- bins[i][attribute_id], b<attribute_id>, group_index, target and weight. One pass fills the hash tables of many keys.
CREATE FUNCTION sum_cases(bins smallint[], targets float8[], weights float8[], filter_sql text, key_sqls text[],
                          measure_sqls text[])
RETURNS TABLE (key_index integer, keys bigint[], sums1 float8[], sums2 float8[], sums3 float8[], sums4 float8[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_sort = off AS $$
DECLARE
    c_batch_size constant integer := 8;
    v_indexes integer[];
    v_key_sqls text[];
BEGIN
    EXECUTE format('SELECT array_agg(i) FROM (SELECT $1 AS bins, generate_series(1, $2) AS i OFFSET 0) cases WHERE %s',
                   filter_sql)
    INTO v_indexes USING bins, cardinality(targets);
    FOR v_offset IN 0 .. CASE WHEN v_indexes IS NULL THEN -1 ELSE cardinality(key_sqls) - 1 END BY c_batch_size LOOP
        v_key_sqls := key_sqls[v_offset + 1 : v_offset + c_batch_size];
        RETURN QUERY EXECUTE (
            SELECT render_sql($q$
                SELECT {{offset}} + CASE {{key_indexes}} END, array_agg(coalesce({{key_names}})), {{arrays}}
                FROM (SELECT {{key_names}} {{sums}}
                      FROM (SELECT {{keys}} {{measures}}
                            FROM (SELECT bins, i, targets[i] AS target, weights[i] AS weight,
                                         bins[i][{{group_column}}] AS group_index {{bin_columns}}
                                  FROM (SELECT $1 AS bins, $2 AS targets, $3 AS weights, unnest($4) AS i OFFSET 0) arrays
                                  OFFSET 0) cases OFFSET 0) keyed
                      GROUP BY GROUPING SETS ({{key_names}})) cells
                GROUP BY 1$q$, jsonb_build_object(
                'offset', v_offset, 'group_column', array_length(bins, 2),
                'key_names', string_agg('k' || index, ', '),
                'key_indexes', string_agg(format('WHEN k%s IS NOT NULL THEN %1$s', index), ' '),
                'keys', string_agg(format('(%s)::bigint AS k%s', key_sql, index), ', '),
                'bin_columns', (SELECT string_agg(DISTINCT format(', bins[i][%s]::bigint AS b%1$s', match[1]), '')
                                FROM regexp_matches(v_key_sqls::text, '\mb(\d+)', 'g') match),
                'measures', (SELECT string_agg(format(', (%s)::float8 AS m%s', measure_sqls[n], n), '')
                             FROM generate_subscripts(measure_sqls, 1) n),
                'sums', (SELECT string_agg(format(', sum(m%s) AS m%1$s', n), '') FROM generate_subscripts(measure_sqls, 1) n),
                'arrays', (SELECT string_agg(CASE WHEN n > cardinality(measure_sqls) THEN 'NULL::float8[]'
                                                  ELSE format('array_agg(m%s)', n) END, ', ') FROM generate_series(1, 4) n)))
            FROM unnest(v_key_sqls) WITH ORDINALITY key_list (key_sql, index))
        USING bins, targets, weights, v_indexes;
    END LOOP;
END $$;

-- A task query for is_holdout and the rows of sum_cases, for each chunk. Only such sums leave a Citus worker.
CREATE FUNCTION build_case_sums_sql(plan execution_plan, filter_sql text, key_sqls text[], measure_sqls text[])
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('SELECT is_holdout, sums.* FROM pg_temp.sqlmine_segment_cases, '
                  'LATERAL sqlmine_internal.sum_cases(bins, targets, weights, %L, %L, %L) sums WHERE %s',
                  filter_sql, key_sqls, measure_sqls, build_task_filter(plan, 'task_id'))
$$;
