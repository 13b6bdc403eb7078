-- Chooses each attribute's conditions from a sample of the rows, and renders conditions as SQL.

CREATE FUNCTION is_ordered_category(type_category text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN type_category IN ('number', 'date', 'timestamp', 'duration');

-- Fills pg_temp.sqlmine_sample_counts. Dates are converted to days, and other times to seconds.
CREATE FUNCTION count_sample_values(source segment_source, keyed_rows_sql text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_sample_size constant float8 := 50000;
    c_columns constant text := 'attribute_id integer, value text COLLATE "C", group_index integer, count bigint';
BEGIN
    PERFORM create_temporary_table('sample_counts', format(
        'AS SELECT attribute_id, value, sum(count)::bigint AS count, count(*) FILTER (WHERE group_index = 1) > 0 AS is_in_first, '
        'count(*) FILTER (WHERE group_index = 2) > 0 AS is_in_second FROM %s GROUP BY 1, 2',
        build_gather_sql(source.plan, render_sql($q$
            SELECT attribute_id, value COLLATE "C", group_index, count(*)
            FROM (SELECT task_id, group_index, generate_series(1, {{count}}) AS attribute_id, unnest(ARRAY[{{values}}]) AS value
                  FROM ({{keyed_rows}}) keyed_rows WHERE draw_uniform(draw_key, 1) < {{fraction}}) cells
            GROUP BY task_id, 1, 2, 3$q$, jsonb_build_object(
            'count', count(*), 'keyed_rows', keyed_rows_sql, 'fraction', c_sample_size / source.row_count,
            'values', string_agg(format(CASE
                WHEN type_category = 'date' THEN '(extract(epoch FROM a%s) / 86400)'
                WHEN type_category IN ('timestamp', 'duration') THEN 'extract(epoch FROM a%s)'
                WHEN get_base_type((definition).type) = 'money'::regtype THEN 'a%s::numeric'
                ELSE 'a%s' END || '::text COLLATE "C"', attribute_id), ', ' ORDER BY attribute_id))), c_columns)))
    FROM pg_temp.sqlmine_segment_attributes;
END $$;

-- Removes the attributes that have no use as conditions, unless the caller listed them.
CREATE FUNCTION skip_unusable_attributes(options options) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('skipped_attributes', '(attribute_id integer, name text, reason text)');
    INSERT INTO pg_temp.sqlmine_skipped_attributes
    SELECT attribute_id, (definition).name, CASE
        WHEN has_id_name AND value_count > least(500, greatest(20, row_count / 2))
             OR type_category = 'categorical' AND (value_count > greatest(20, row_count / 2) OR mean_length > 100)
             OR is_integer AND value_count = row_count AND row_count > 50 AND value_range < 1.1 * row_count
            THEN 'ids or free text'
        WHEN options.group_by IS NOT NULL AND shared_count < row_count / 20 AND value_count < row_count / 2
             OR type_category IN ('date', 'timestamp') AND are_ranges_disjoint
            THEN 'determined by ' || options.group_by END
    FROM (SELECT attribute_id, count(*) AS value_count, sum(count) AS row_count, avg(length(value)) AS mean_length,
                 coalesce(sum(count) FILTER (WHERE is_in_first AND is_in_second), 0) AS shared_count,
                 bool_and(scale(number) = 0) AS is_integer, max(number) - min(number) AS value_range,
                 max(number) FILTER (WHERE is_in_first) <= min(number) FILTER (WHERE is_in_second)
                     OR max(number) FILTER (WHERE is_in_second) <= min(number) FILTER (WHERE is_in_first) AS are_ranges_disjoint
          FROM pg_temp.sqlmine_sample_counts JOIN pg_temp.sqlmine_segment_attributes USING (attribute_id),
               LATERAL (SELECT CASE WHEN is_ordered_category(type_category) THEN value::numeric END) numbers (number)
          WHERE value IS NOT NULL AND options.attributes IS NULL GROUP BY attribute_id) statistics
    JOIN pg_temp.sqlmine_segment_attributes USING (attribute_id);
    PERFORM emit_warning(format('skipped as %s: %s; attributes selects the columns', reason,
                                format_name_list(array_agg(name ORDER BY attribute_id))))
    FROM pg_temp.sqlmine_skipped_attributes WHERE reason IS NOT NULL GROUP BY reason;
    DELETE FROM pg_temp.sqlmine_segment_attributes
    WHERE attribute_id IN (SELECT attribute_id FROM pg_temp.sqlmine_skipped_attributes WHERE reason IS NOT NULL)
       OR attribute_id IN (SELECT attribute_id FROM pg_temp.sqlmine_sample_counts GROUP BY 1 HAVING count(*) = 1);
END $$;

-- Each equal-frequency cut moves to the roundest number within a quarter of the rows of its two bins. A time prefers whole days,
-- then hours, then minutes.
CREATE FUNCTION compute_rounded_cuts(sorted_values numeric[], counts bigint[], bin_count integer, is_in_seconds boolean)
RETURNS SETOF numeric LANGUAGE sql IMMUTABLE AS $$
    WITH histogram AS MATERIALIZED (
        SELECT array_agg(start_index) AS start_indexes, sum(count) AS total_count
        FROM (SELECT count, sum(count) OVER (ORDER BY ordinality) - count AS start_index
              FROM unnest(counts) WITH ORDINALITY bins (count, ordinality)) starts
    ), cuts AS (
        SELECT DISTINCT start_indexes[value_count + CASE WHEN is_after OR sorted_values[value_count] < value THEN 1 ELSE 0 END]
            AS row_index
        FROM histogram, compute_equal_frequency_cuts(sorted_values, counts, bin_count),
             width_bucket(value, sorted_values) value_count
    ), ranges AS (
        SELECT sorted_values[width_bucket(row_index - 1 - floor(previous_count / 4), start_indexes)] AS lower_bound,
               sorted_values[width_bucket(row_index + floor((coalesce(next_index, total_count) - row_index) / 4), start_indexes)]
                   AS upper_bound
        FROM histogram, (SELECT row_index, row_index - lag(row_index, 1, 0::numeric) OVER (ORDER BY row_index) AS previous_count,
                                lead(row_index) OVER (ORDER BY row_index) AS next_index FROM cuts WHERE row_index > 0) gaps
    )
    SELECT coalesce((SELECT floor(upper_bound / unit) * unit FROM unnest('{86400, 3600, 60}'::numeric[]) unit
                     WHERE is_in_seconds AND floor(upper_bound / unit) * unit > lower_bound ORDER BY unit DESC LIMIT 1),
                    find_shortest_decimal(lower_bound, upper_bound))
    FROM ranges WHERE cardinality(sorted_values) > bin_count
    UNION SELECT unnest(sorted_values[2 :]) WHERE cardinality(sorted_values) <= bin_count
$$;

-- A real is quoted, because PostgreSQL would compare it with an unquoted number as double precision.
CREATE FUNCTION format_cut(cut numeric, type_category text, base_type regtype) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN type_category = 'duration' THEN quote_literal((cut * interval '1 second')::text)
            WHEN base_type = 'timestamptz'::regtype THEN quote_literal(format_bin_bound(cut, type_category) || '+00')
            WHEN type_category <> 'number' OR base_type = 'real'::regtype THEN quote_literal(format_bin_bound(cut, type_category))
            WHEN base_type = 'money'::regtype THEN format_bin_bound(cut, type_category) || '::money'
            ELSE format_bin_bound(cut, type_category) END;

-- Sets each attribute's literals: its cuts in ascending order, or its most frequent values.
CREATE FUNCTION choose_conditions(options options) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_temp.sqlmine_segment_attributes
    SET has_nulls = attribute_id IN (SELECT attribute_id FROM pg_temp.sqlmine_sample_counts WHERE value IS NULL) WHERE true;
    UPDATE pg_temp.sqlmine_segment_attributes attribute SET literals = CASE WHEN is_ordered_category(type_category)
        THEN ARRAY(
            SELECT format_cut(cut, type_category, get_base_type((definition).type))
            FROM (SELECT array_agg(number ORDER BY number), array_agg(count ORDER BY number)
                  FROM (SELECT nullif(value, 'NaN')::numeric AS number, sum(count)::bigint AS count
                        FROM pg_temp.sqlmine_sample_counts c WHERE c.attribute_id = attribute.attribute_id GROUP BY 1) numbers
                  WHERE abs(number) < 'Infinity') histogram (sorted_values, counts),
                 LATERAL (SELECT compute_rounded_cuts(sorted_values, counts, options.bins,
                                                      type_category IN ('timestamp', 'duration'))
                          -- With NULLs, "at least the minimum" is a condition too.
                          UNION SELECT sorted_values[1] WHERE has_nulls) cuts (cut)
            WHERE cut IS NOT NULL ORDER BY cut)
        ELSE ARRAY(
            SELECT CASE type_category WHEN 'categorical' THEN quote_literal(value) ELSE value END
            FROM pg_temp.sqlmine_sample_counts c WHERE c.attribute_id = attribute.attribute_id AND value IS NOT NULL
            ORDER BY count DESC, value LIMIT 1000) END
    WHERE true;
END $$;

CREATE FUNCTION require_attributes(options options) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM raise_error('invalid source', format('%s has no column that could explain %s', options.source, options.target),
                        'A source needs a column that varies, besides ids and free text. attributes selects the columns.')
    WHERE NOT EXISTS (SELECT FROM pg_temp.sqlmine_segment_attributes);
END $$;

-- The bin of a row of segment_rows. It uses the operators and literals of the predicates, so both select the same rows.
CREATE FUNCTION build_bin_sql(attribute_id integer, definition source_column, type_category text, literals text[]) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql(CASE WHEN is_ordered_category(type_category)
        THEN 'coalesce(1 + width_bucket({{column}}::{{type}}, ARRAY[{{literals}}]::{{type}}[]), 0)'
        ELSE 'CASE WHEN {{column}} IS NULL THEN 0 '
             -- This test is hashed, so a rare value does not scan the list. An extension's operator is not in the search_path.
             || CASE WHEN get_base_type(definition.type) = ANY ('{text, varchar, uuid, int4, int8}'::regtype[])
                     THEN 'WHEN NOT {{column}} = ANY (ARRAY[{{literals}}]::{{type}}[]) THEN 1023 ' ELSE '' END
             || 'ELSE coalesce(array_position(ARRAY[{{literals}}]::{{type}}[], {{column}}::{{type}}), 1023) END' END,
        jsonb_build_object('column', 'a' || attribute_id, 'type', format_type(get_base_type(definition.type), -1),
                           'literals', array_to_string(literals, ', ')))
$$;

-- The conjunction as SQL on the bins of a case.
CREATE FUNCTION build_case_filter(conditions segment_condition[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT '(' || string_agg(format(
        CASE code >> 10 WHEN 0 THEN '%s = %s' WHEN 1 THEN '%s BETWEEN 1 AND %s - 1' ELSE '%s >= %s' END,
        format('bins[i][%s]', attribute_id), code & 1023), ' AND ') || ')'
    FROM unnest(conditions)
$$;

-- The conjunction as SQL on the source.
CREATE FUNCTION format_predicate(conditions segment_condition[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT string_agg(quote_ident((definition).name) || CASE
                WHEN code = 0 THEN ' IS NULL' WHEN code < 1024 THEN ' = ' || literals[code]
                WHEN code < 2048 THEN ' < ' || literals[code - 1025] ELSE ' >= ' || literals[code - 2049] END,
                ' AND ' ORDER BY attribute_id, code DESC)
            FROM unnest(conditions) JOIN pg_temp.sqlmine_segment_attributes USING (attribute_id));
END $$;
