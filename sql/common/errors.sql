-- Raises errors with stable SQLSTATEs, which the driver maps to exception classes.

CREATE FUNCTION raise_error(error_type text, message text, hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING MESSAGE = message, HINT = hint, ERRCODE = CASE error_type
        WHEN 'invalid option' THEN 'SM001'
        WHEN 'unknown column' THEN 'SM002'
        WHEN 'invalid source' THEN 'SM003'
        WHEN 'output conflict' THEN 'SM004'
        WHEN 'too many results' THEN 'SM005'
        WHEN 'unusable result' THEN 'SM006'
    END;
END $$;

-- Raises an error if is_valid is false; NULL passes. requirement completes the hint "<option_name> must be ...".
CREATE FUNCTION require_option(is_valid boolean, option_name text, value anyelement, requirement text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT is_valid THEN
        PERFORM raise_error('invalid option', format('%s cannot be %s', option_name, coalesce(value::text, 'omitted')),
                            format('%s must be %s.', option_name, requirement));
    END IF;
END $$;

CREATE FUNCTION require_one_of(option_name text, value text, VARIADIC choices text[]) RETURNS void
LANGUAGE sql AS $$
    SELECT require_option(value = ANY (choices), option_name, value, 'one of ' || array_to_string(choices, ', '))
$$;
