-- Copies the source into the task table segment_rows. Equal rows have the same hash, and are in the same task.

-- Fills pg_temp.sqlmine_segment_attributes. An integer column that is named like an id or a code is categorical.
CREATE FUNCTION list_segment_attributes(options options) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_requested_names constant text[] := parse_column_list(options.source, 'attributes', options.attributes);
    c_other_names constant text[] := array_remove(ARRAY[options.target, options.weight, options.group_by], NULL);
BEGIN
    PERFORM find_key_column(options.source, name) FROM unnest(c_requested_names || c_other_names) name
    WHERE get_base_type((find_column(options.source, name)).type) <> 'money'::regtype;
    PERFORM require_option(NOT c_requested_names && c_other_names, 'attributes', options.attributes,
                           'columns other than target, weight and group_by');
    PERFORM create_temporary_table('segment_attributes', '(
        attribute_id integer, definition sqlmine_internal.source_column, type_category text, has_id_name boolean,
        has_nulls boolean, literals text[])');
    INSERT INTO pg_temp.sqlmine_segment_attributes
    SELECT row_number() OVER (ORDER BY attnum), find_column(options.source, attname),
           CASE WHEN has_id_name AND get_base_type(atttypid) = ANY ('{int2, int4, int8}'::regtype[]) THEN 'id'
                ELSE get_type_category(atttypid) END, has_id_name
    FROM pg_attribute,
         LATERAL (SELECT attname ~* '(^|[^a-z])(id|key|code|zip|zipcode)$' OR attname ~ '[a-z](Id|ID)$') names (has_id_name)
    WHERE attrelid = options.source AND attnum > 0 AND NOT attisdropped AND attname::text <> ALL (c_other_names)
      AND CASE WHEN options.attributes IS NULL THEN is_attribute_type(atttypid)
               ELSE attname::text = ANY (c_requested_names) END;
END $$;

-- money has no hash function, so it is hashed as numeric.
CREATE FUNCTION is_attribute_type(type regtype) RETURNS boolean
LANGUAGE sql AS $$
    SELECT CASE WHEN typcategory IN ('A', 'C') THEN false ELSE oid = 'money'::regtype OR is_key_type(oid) END
    FROM pg_type WHERE oid = get_base_type(type)
$$;

CREATE FUNCTION has_class_target(options options) RETURNS boolean
LANGUAGE sql AS $$
    SELECT options.target_value IS NOT NULL
           OR get_type_category((find_column(options.source, options.target)).type) NOT IN ('number', 'boolean')
$$;

CREATE FUNCTION build_float_cast(relation regclass, column_name text) RETURNS text
LANGUAGE sql AS $$
    SELECT quote_ident(column_name) || CASE get_base_type((find_column(relation, column_name)).type)
        WHEN 'boolean'::regtype THEN '::integer' WHEN 'money'::regtype THEN '::numeric' WHEN 'real'::regtype THEN '::text'
        ELSE '' END || '::float8'
$$;

-- On Citus, the rows of a distributed table stay on their node. The hash covers all columns, so it is the same in any layout.
CREATE FUNCTION stage_segment_rows(options options) RETURNS execution_plan
LANGUAGE plpgsql AS $$
DECLARE
    c_attributes constant source_column[] :=
        ARRAY(SELECT definition FROM pg_temp.sqlmine_segment_attributes ORDER BY attribute_id);
    c_target constant source_column := find_column(options.source, options.target);
    c_has_classes constant boolean := has_class_target(options);
    v_source source_description;
    v_plan execution_plan;
    v_hash_sql text;
    v_task_id_sql text;
BEGIN
    v_source.relation := options.source;
    v_plan := create_execution_plan(
        CASE WHEN has_local_tasks() THEN estimate_rows(v_source) * cardinality(c_attributes) / 4 ELSE 'Infinity' END,
        options.partitions);
    v_plan := create_task_table(v_plan, 'segment_rows', concat(
        'task_id integer, hash bigint, group_index integer, weight float8, target ',
        CASE WHEN c_has_classes THEN format_work_type(c_target) ELSE 'float8' END,
        render_columns(c_attributes, ', a{{index}} {{type}} {{fast_collation}}')));
    SELECT format('hash_record_extended(ROW(%s), 0)', string_agg(
               quote_ident(attname) || CASE get_base_type(atttypid) WHEN 'money'::regtype THEN '::numeric' ELSE '' END,
               ', ' ORDER BY attnum))
    INTO v_hash_sql
    FROM pg_attribute WHERE attrelid = options.source AND attnum > 0 AND NOT attisdropped AND is_attribute_type(atttypid);
    v_task_id_sql := CASE WHEN get_distribution_column(v_plan, options.source) <> ''
        THEN (build_shard_routing_sql(v_plan, options.source,
                                      quote_ident(get_distribution_column(v_plan, options.source)))).task_id_sql
        ELSE build_task_id_sql(v_plan, format('(%s & 2147483647)', v_hash_sql)) END;
    PERFORM insert_as_caller(v_plan, 'segment_rows', render_sql(
        'SELECT {{task_id}} AS task_id, {{hash}} AS hash, {{group_index}} AS group_index, {{weight}} AS weight, '
        '{{target}} AS target {{attributes}} FROM {{source}} WHERE {{group_index}} IS NOT NULL', jsonb_build_object(
        'task_id', v_task_id_sql, 'hash', v_hash_sql, 'source', options.source,
        'group_index', CASE WHEN options.group_by IS NULL THEN '1' ELSE format(
            'CASE %I WHEN %L THEN 1 WHEN %L THEN 2 END', options.group_by, options.groups[1], options.groups[2]) END,
        'weight', CASE WHEN options.weight IS NULL THEN '1' ELSE build_float_cast(options.source, options.weight) END,
        'target', CASE WHEN c_has_classes THEN quote_ident(options.target)
                       ELSE build_float_cast(options.source, options.target) END,
        'attributes', render_columns(c_attributes, ', {{name:identifier}} AS a{{index}}'))));
    RETURN v_plan;
END $$;

-- Fills pg_temp.sqlmine_target_counts, by group and class. A numeric target has one class.
CREATE FUNCTION count_targets(options options, plan execution_plan) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('target_counts', render_sql($q$AS SELECT * FROM run_query({{query:literal}}) AS counts (
        group_index integer, class text, is_skipped boolean, row_count bigint, weight float8, min_weight float8,
        max_weight float8, min_target float8, max_target float8, mean float8, is_binary boolean, sum float8,
        absolute_sum float8)$q$, jsonb_build_object(
        'query', render_sql($q$
            SELECT group_index, min({{class}}::text), target IS NULL OR (weight = 0) IS NOT FALSE, count(*), sum(weight),
                   min(weight), max(weight), min({{number}}), max({{number}}),
                   sum({{number}}) FILTER (WHERE abs({{number}}) BETWEEN 1e-25 AND 1e30) / count(*),
                   bool_and({{number}} IN (0, 1)),
                   sum(weight * {{number}}) FILTER (WHERE abs({{number}}) BETWEEN 1e-25 AND 1e30),
                   sum(weight * abs({{number}})) FILTER (WHERE abs({{number}}) BETWEEN 1e-25 AND 1e30)
            FROM pg_temp.sqlmine_segment_rows GROUP BY 1, 3 {{class_key}}$q$, CASE WHEN has_class_target(options)
            THEN '{"class": "target", "number": "NULL::float8", "class_key": ", target"}'
            ELSE '{"class": "NULL", "number": "target", "class_key": ""}' END::jsonb))));
END $$;

-- A ratio of the two groups' totals is meaningful if they have the same sign, and are not mostly cancelled by opposite values.
CREATE FUNCTION has_relative_change() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT bool_and(class IS NOT NULL) OR bool_and(abs(sum) > absolute_sum / 5 IS TRUE) AND count(DISTINCT sign(sum)) = 1
            FROM pg_temp.sqlmine_target_counts WHERE NOT is_skipped);
END $$;

-- Validates the target and the weight, and lists the classes to explain, the rarest first.
CREATE FUNCTION describe_target(options options, plan execution_plan) RETURNS segment_source
LANGUAGE plpgsql AS $$
DECLARE
    c_max_class_count constant integer := 20;
    v_source segment_source;
    v_totals record;
    v_class text;
BEGIN
    SELECT coalesce(sum(row_count), 0) AS row_count, min(min_weight) AS min_weight, max(max_weight) AS max_weight,
           min(min_target) AS min_target, max(max_target) AS max_target, avg(mean)::real AS mean, bool_and(is_binary) AS is_binary
    INTO v_totals FROM pg_temp.sqlmine_target_counts WHERE NOT is_skipped;
    PERFORM raise_error('invalid source', format('no row has %s = %L and a target', options.group_by, options.groups[index]),
                        'Check the spelling of groups, and any filter on the rows.')
    FROM generate_subscripts(options.groups, 1) index
    WHERE index NOT IN (SELECT group_index FROM pg_temp.sqlmine_target_counts WHERE NOT is_skipped);
    PERFORM raise_error('invalid source', format('target "%s" is NULL in every row, or there are no rows', options.target),
                        'Choose a column that has values, and check any filter or weight on the rows.')
    WHERE v_totals.row_count = 0;
    PERFORM raise_error('invalid source', format('weight "%s" contains %s', options.weight, weight),
                        'A weight is a finite number of cases, 0 or more. Correct or filter those rows.')
    FROM unnest(ARRAY[v_totals.min_weight, v_totals.max_weight]) weight WHERE weight NOT BETWEEN 0 AND 1e15;
    PERFORM raise_error('invalid source', format('target "%s" contains %s', options.target, target),
                        'A target is a finite number below 1e30. Correct or filter those rows.')
    FROM unnest(ARRAY[v_totals.min_target, v_totals.max_target]) target WHERE NOT abs(target) < 1e30;

    SELECT array_agg(class ORDER BY weight, class COLLATE "C") INTO v_source.classes
    FROM (SELECT class, sum(weight) AS weight FROM pg_temp.sqlmine_target_counts
          WHERE NOT is_skipped AND class IS NOT NULL GROUP BY class) classes;
    -- The sum of a constant counts the rows, which may differ between two groups.
    PERFORM raise_error('invalid source', format('target "%s" is %s in every row', options.target,
                                                 coalesce(v_source.classes[1], v_totals.min_target::text)),
                        'Choose a column that varies, and check any filter on the rows.')
    WHERE (v_totals.min_target = v_totals.max_target OR cardinality(v_source.classes) = 1)
      AND (options.aggregate IS DISTINCT FROM 'sum' OR v_totals.min_target = 0);
    IF options.target_value IS NOT NULL THEN
        EXECUTE format('SELECT min(class) FROM unnest($1) class WHERE class::%1$s = $2::%1$s',
                       (find_column(options.source, options.target)).type_sql)
        INTO v_class USING v_source.classes, options.target_value;
        PERFORM require_option(v_class IS NOT NULL, 'target_value', options.target_value,
                               'one of ' || format_name_list(v_source.classes));
        v_source.classes := ARRAY[v_class];
    END IF;
    PERFORM require_option(cardinality(v_source.classes) <= c_max_class_count, 'target_value', options.target_value,
                           format('set, because target has %s classes, and the limit is %s',
                                  format_count(cardinality(v_source.classes)), c_max_class_count));

    PERFORM emit_warning(format('skipped %s of %s rows, where %s is NULL%s', format_count(sum(row_count)),
                                format_count(sum(row_count) + v_totals.row_count), options.target,
                                ' or ' || options.weight || ' is NULL or 0'))
    FROM pg_temp.sqlmine_target_counts WHERE is_skipped HAVING count(*) > 0;
    PERFORM update_run_log(jsonb_build_object('input', jsonb_build_object(
        'rows', sum(row_count), 'rows_without_target', sum(row_count) - v_totals.row_count)))
    FROM pg_temp.sqlmine_target_counts;
    v_source.plan := plan;
    v_source.row_count := v_totals.row_count;
    v_source.is_binary := v_totals.is_binary IS NOT FALSE;
    v_source.is_weighted := options.weight IS NOT NULL;
    v_source.center := coalesce(v_totals.mean, 0);
    RETURN v_source;
END $$;

-- A number from 0 to below 1 that is uniform over hashes, and independent between seeds.
CREATE FUNCTION draw_uniform(hash bigint, seed bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashint8extended(hash, seed) & 4294967295)::float8 / 4294967296;

-- A task query for the rows that have a target, with a draw_key that also differs between equal rows. It needs a sort only if
-- there are such rows.
CREATE FUNCTION build_keyed_rows_sql(plan execution_plan) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_rows_sql constant text :=
        'FROM pg_temp.sqlmine_segment_rows WHERE target IS NOT NULL AND weight > 0 AND ' || build_task_filter(plan, 'task_id');
    v_has_duplicates boolean;
BEGIN
    EXECUTE 'SELECT count(*) > 0 FROM ' || build_gather_sql(
        plan, format('SELECT task_id %s GROUP BY task_id, hash HAVING count(*) > 1', c_rows_sql), 'task_id integer', 1)
    INTO v_has_duplicates;
    RETURN format('SELECT *, hashint8extended(hash, %s) AS draw_key %s',
                  CASE WHEN v_has_duplicates THEN 'row_number() OVER (PARTITION BY task_id, hash)' ELSE '1' END, c_rows_sql);
END $$;
