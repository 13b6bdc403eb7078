-- sketch: reduces a numeric column to k signed sums, by a sparse random projection that is keyed on id and seed.

CREATE FUNCTION make_sketch(source regclass, id text, value text, k integer, seed bigint,
                            caller_path text DEFAULT current_setting('search_path')) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, sqlmine_internal, pg_temp
SET jit = off SET work_mem FROM CURRENT SET extra_float_digits = 1
SET TimeZone = 'UTC' SET DateStyle = 'ISO' AS $$
DECLARE
    v_sketch jsonb;
BEGIN
    PERFORM begin_run(caller_path);
    PERFORM require_option(id IS NOT NULL AND value IS NOT NULL, 'id and value', NULL::text,
                           'the key column that is common to all sites, and the column to sketch');
    PERFORM require_option(k BETWEEN 1 AND 1000000, 'k', k, 'from 1 to 1000000');
    PERFORM find_key_column(source, id),
            require_option(get_type_category((find_key_column(source, value)).type) = 'number', 'value', value,
                           'a numeric column');
    -- Ids are hashed as text, so that an integer at one site matches a bigint at another. The sums are exact, so centering them
    -- afterwards loses no precision.
    PERFORM create_work_view('sketch_buckets', render_sql($q$
        SELECT abs(hash >> 1) % {{k}} AS bucket, sum(sign * x) AS signed_sum, sum(sign) AS sign_sum, count(*), sum(x),
               sum(x * x) AS square_sum, sum(hash) AS id_checksum,
               count(x) < count(*) OR count(DISTINCT hash) < count(*) AS is_invalid
        FROM (SELECT hash, 1 - 2 * (hash & 1) AS sign, x
              FROM (SELECT hashtextextended({{id:identifier}}::text COLLATE "C", {{seed}}) AS hash, {{value}} AS x
                    FROM {{source}}) hashed) signed
        GROUP BY 1$q$,
        jsonb_build_object('k', k, 'id', id, 'seed', seed, 'value', build_numeric_cast(find_column(source, value)),
                           'source', source)));
    WITH buckets AS MATERIALIZED (
        SELECT * FROM query_as_caller('TABLE pg_temp.sqlmine_sketch_buckets')
            AS buckets (bucket bigint, signed_sum numeric, sign_sum numeric, count bigint, sum numeric, square_sum numeric,
                        id_checksum numeric, is_invalid boolean)
    ), totals AS (
        SELECT sum(count) AS count, sum(sum) AS sum, sum(square_sum) AS square_sum, sum(id_checksum) AS id_checksum,
               bool_or(is_invalid) AS is_invalid
        FROM buckets
    )
    SELECT jsonb_build_object('seed', seed, 'ids', md5(id_checksum::text), 'count', count, 'mean', (sum / count)::float8,
                              'norm', sqrt((square_sum * count - sum * sum)::float8 / count::float8),
                              'numbers', ARRAY(SELECT coalesce((signed_sum * totals.count - sign_sum * totals.sum)::float8
                                                               / totals.count::float8, 0)
                                               FROM generate_series(0, k - 1) bucket LEFT JOIN buckets USING (bucket)
                                               ORDER BY bucket))
    INTO v_sketch FROM totals WHERE NOT is_invalid AND square_sum < 'Infinity';
    IF v_sketch IS NULL THEN
        PERFORM raise_error('invalid source',
                            format('source %s is empty, has a duplicate id, or has a row whose %s or %s is NULL or not finite',
                                   source, id, value),
                            'id must be unique. Impute missing values, or exclude the same ids at every site.');
    END IF;
    PERFORM drop_work_relations('sketch_buckets');
    RETURN v_sketch;
END $$;
