-- Counts the intersection of two bitmaps. pgvector's hamming_distance is about twelve times faster than bit_count(a & b), and
-- bit_count(a & b) = (bit_count(a) + bit_count(b) - hamming_distance(a, b)) / 2.
--
-- The function bodies are strings, so they record no dependency on pgvector, which can be created or dropped at any time.
DO $$
DECLARE
    v_schema text := coalesce((SELECT n.nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
                               WHERE e.extname = 'vector'), 'public');
BEGIN
    EXECUTE format('CREATE FUNCTION compute_hamming_distance(a varbit, b varbit) RETURNS integer '
                   'LANGUAGE sql IMMUTABLE PARALLEL SAFE AS %L',
                   format('SELECT %I.hamming_distance(a::pg_catalog."bit", b::pg_catalog."bit")::integer', v_schema));
    EXECUTE format('CREATE FUNCTION get_pgvector_schema() RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN %L',
                   v_schema);
END $$;

CREATE FUNCTION has_pgvector() RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    v_schema oid := to_regnamespace(quote_ident(get_pgvector_schema()));
    v_function oid;
BEGIN
    IF has_schema_privilege(v_schema, 'USAGE') THEN
        v_function := to_regprocedure(format('%I.hamming_distance(bit, bit)', get_pgvector_schema()));
    END IF;
    -- Any role could have created a function with that name, so it must be a member of an extension.
    RETURN coalesce(has_function_privilege(v_function, 'EXECUTE'), false)
           AND EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass, v_function, 'e'));
END $$;

-- Declared IMMUTABLE so that constant folding removes one branch of count_intersection. Dropping pgvector invalidates such plans.
CREATE FUNCTION has_pgvector_at_plan_time() RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT has_pgvector()';

-- Returns bit_count(a & b). bit_count_sum must equal bit_count(a) + bit_count(b).
CREATE FUNCTION count_intersection(a varbit, b varbit, bit_count_sum integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN has_pgvector_at_plan_time() THEN (bit_count_sum - compute_hamming_distance(a, b)) / 2
                ELSE bit_count(a & b)::integer END
$$;
