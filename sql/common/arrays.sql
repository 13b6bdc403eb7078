-- Returns elements[index] for each of indexes, in that order.
CREATE FUNCTION select_elements(elements anyarray, indexes integer[]) RETURNS SETOF anyelement
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN QUERY SELECT elements[pg_catalog.unnest(indexes)];
END $$;

-- Replaces the elements that are not at kept_indexes with NULL.
CREATE FUNCTION mask_elements(elements anyarray, kept_indexes integer[]) RETURNS anyarray
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT CASE WHEN index IN (SELECT unnest(kept_indexes)) THEN element END
                 FROM (SELECT unnest(elements), generate_subscripts(elements, 1)) indexed (element, index))
$$;
