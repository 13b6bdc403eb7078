-- Generates a public routine from the names of its parameters, each of which is a field of the type "options" and defaults to
-- NULL. The routine only passes its arguments to execute_run as JSON. It runs under the caller's search_path, which determines
-- the output schema, so it qualifies every name. These procedures exist only during an install.

-- A numeric option is a float8 parameter, which accepts every number type. Its JSON is the shortest decimal that reads back as
-- that float, so 0.07 is exactly 0.07.
-- In statement, {{run_call}} is the call to execute_run. A function is SQL, which allows a column and a parameter of one name.
CREATE PROCEDURE create_public_routine(routine text, parameters text[], result_type text, statement text, description text)
LANGUAGE plpgsql AS $$
DECLARE
    v_declarations text;
    v_arguments text;
BEGIN
    SELECT string_agg(format('%I %s DEFAULT NULL', parameter, replace(atttypid::regtype::text, 'numeric', 'float8')),
                      ', ' ORDER BY ordinality),
           string_agg(format('%L, %I%s', parameter, parameter,
                             CASE atttypid WHEN 'regclass'::regtype THEN '::pg_catalog.oid'
                                           WHEN 'regclass[]'::regtype THEN '::pg_catalog.oid[]' END),
                      ', ' ORDER BY ordinality)
    INTO v_declarations, v_arguments
    FROM unnest(parameters) WITH ORDINALITY parameter
    LEFT JOIN pg_attribute ON attrelid = 'sqlmine_internal.options'::regclass AND attname = parameter;
    statement := render_sql(statement, jsonb_build_object(
        'run_call', format('sqlmine_internal.execute_run(%L, pg_catalog.jsonb_build_object(%s))', routine, v_arguments)));
    EXECUTE render_sql(
        'CREATE OR REPLACE {{kind}} sqlmine.{{routine}}({{declarations}}) {{returns}} LANGUAGE {{language}} AS {{body:literal}}',
        jsonb_build_object('kind', CASE WHEN result_type IS NULL THEN 'PROCEDURE' ELSE 'FUNCTION' END,
                           'routine', routine, 'declarations', v_declarations, 'returns', 'RETURNS ' || result_type,
                           'language', CASE WHEN result_type IS NULL THEN 'plpgsql' ELSE 'sql' END,
                           'body', CASE WHEN result_type IS NULL THEN format('BEGIN %s; END', statement) ELSE statement END));
    CALL comment_on_routine(routine, description);
END $$;

CREATE PROCEDURE create_public_procedure(routine text, parameters text[], description text)
LANGUAGE plpgsql AS $$
BEGIN
    CALL create_public_routine(routine, parameters, NULL, 'PERFORM {{run_call}}', description);
END $$;
