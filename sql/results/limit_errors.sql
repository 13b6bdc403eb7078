-- The error for a table that would exceed max_results.

-- Each suggestion is a set of options that is sufficient alone.
CREATE FUNCTION format_suggestions(VARIADIC suggestions text[]) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN coalesce(' This would fit: ' || nullif(array_to_string(suggestions, ', and so would '), '') || '.', '');

CREATE FUNCTION format_max_results_option(row_count numeric) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN row_count <= get_max_results_limit() THEN 'max_results => ' || round(row_count)::text END
$$;

-- exceeded_count is a number that the row count is known to exceed. It defaults to max_results.
CREATE FUNCTION raise_result_limit_error(options options, kind text, hint text, exceeded_count bigint DEFAULT NULL) RETURNS void
LANGUAGE sql AS $$
    SELECT raise_error(
        'too many results',
        format('there are more than %s %s, which is the limit set by max_results',
               format_count(coalesce(exceeded_count, options.max_results)), kind),
        concat(CASE WHEN options.is_refresh
                    THEN format('refresh reuses the stored options, so call %s again, with replace. ', options.routine) END,
               hint))
$$;
