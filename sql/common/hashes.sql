-- Builds SQL expressions that hash the values of a source column.

-- A type-specific hash function is several times faster than the generic ones. support_number 1 selects the 32-bit support
-- function, and 2 the 64-bit one.
CREATE FUNCTION find_hash_function(hashed_column source_column, support_number integer) RETURNS text
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT format('pg_catalog.%I', p.proname)
        FROM pg_opclass c
        JOIN pg_am m ON m.oid = c.opcmethod AND m.amname = 'hash'
        JOIN pg_amproc a
          ON (a.amprocfamily, a.amproclefttype, a.amprocnum) = (c.opcfamily, c.opcintype, support_number::smallint)
        JOIN pg_proc p ON p.oid = a.amproc AND p.proargtypes[0] = c.opcintype
        WHERE c.opcdefault AND NOT hashed_column.is_array AND p.pronamespace = 'pg_catalog'::regnamespace
          AND c.opcintype = CASE hashed_column.type WHEN 'varchar'::regtype THEN 'text'::regtype ELSE hashed_column.type END);
END $$;

CREATE FUNCTION build_hash64_sql(hashed_column source_column, value_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(CASE WHEN hashed_column.is_array THEN 'hash_array_extended(%s, 0)'
                       WHEN hashed_column.type = 'date'::regtype THEN 'timestamp_hash_extended(%s::timestamp, 0)'
                       ELSE coalesce(find_hash_function(hashed_column, 2) || '(%s, 0)', 'hash_record_extended(ROW(%s), 0)') END,
                  value_sql || ' ' || hashed_column.fast_collation)
$$;

-- A bigint expression without systematic collisions. PostgreSQL's hash functions have them: they ignore a numeric's sign, XOR
-- a bigint's halves, map a float's 0 to 0, and are linear in an array's elements. The constant represents NULL.
CREATE FUNCTION build_fingerprint_sql(hashed_column source_column, value_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('coalesce(%s, -7046029254386353131)', format(CASE
        WHEN hashed_column.is_array THEN 'hashtextextended(%s::text COLLATE "C", 0)'
        WHEN get_base_type(hashed_column.type) = ANY ('{int2, int4, int8}'::regtype[]) THEN '%s::bigint'
        WHEN hashed_column.type = 'uuid'::regtype THEN 'uuid_hash_extended(%s, 0)'
        -- The text form of a date or timestamp depends on settings, which can differ between nodes.
        WHEN get_type_category(hashed_column.type) IN ('date', 'timestamp')
            THEN 'hashtextextended(extract(epoch FROM %s)::text COLLATE "C", 0)'
        ELSE 'hashtextextended(%s::text COLLATE "C", 0)' END, value_sql))
$$;
