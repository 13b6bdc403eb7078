-- Correlations between columns stored at different sites, from a sparse random projection of each (Charikar, Chen and
-- Farach-Colton, 2002): an id's hash adds its centred value to one of k sums, or subtracts it.

CREATE OR REPLACE FUNCTION sqlmine.sketch(
    source regclass, id text DEFAULT NULL, value text DEFAULT NULL, k integer DEFAULT NULL, seed bigint DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN sqlmine_internal.make_sketch(source, id, value, coalesce(k, 4096), coalesce(seed, 0));
END $$;
CALL comment_on_routine('sketch', 'Reduces a column to k numbers, by a random projection that is keyed on the id and the seed.');

-- The estimate's variance is at most 2 / k, for columns of norm 1. By Chebyshev's inequality the error bounds
-- apply to 95% of seeds.
CREATE OR REPLACE FUNCTION sqlmine.correlate(
    a jsonb, b jsonb, OUT correlation float8, OUT correlation_error float8, OUT inner_product float8,
    OUT inner_product_error float8)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
DECLARE
    v_norm_product float8;
BEGIN
    PERFORM require_option(a ?& '{ids, numbers}' AND b ?& '{ids, numbers}' AND a -> 'seed' = b -> 'seed'
                           AND jsonb_array_length(a -> 'numbers') = jsonb_array_length(b -> 'numbers'),
                           'a and b', 'incompatible sketches'::text, 'sketches that were created with the same k and seed');
    PERFORM require_option(a -> 'ids' = b -> 'ids', 'a and b', 'sketches of different ids'::text,
                           'created from the same ids, which are compared as text: 1 is not 1.0');
    v_norm_product := (a -> 'norm')::float8 * (b -> 'norm')::float8;
    SELECT greatest(-v_norm_product, least(v_norm_product, sum(a_value::float8 * b_value::float8))), sqrt(2 / 0.05 / count(*))
    INTO inner_product, correlation_error
    FROM ROWS FROM (jsonb_array_elements(a -> 'numbers'), jsonb_array_elements(b -> 'numbers')) pairs (a_value, b_value);
    correlation := inner_product / nullif(v_norm_product, 0);
    inner_product := inner_product + (a -> 'count')::float8 * (a -> 'mean')::float8 * (b -> 'mean')::float8;
    inner_product_error := correlation_error * v_norm_product;
END $$;
CALL comment_on_routine('correlate',
    'Estimates the correlation and the inner product of two sketched columns, with bounds on the errors.');
