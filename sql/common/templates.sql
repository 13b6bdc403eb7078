-- Fills the placeholders of a SQL template from a JSON object, in a single pass, so a value is never scanned for placeholders.
-- {{name}} inserts SQL text (nothing for NULL), {{name:literal}} a quoted literal, and {{name:identifier}} a quoted identifier.
-- An array or a row must be bound as text, because JSON would change its syntax.
CREATE FUNCTION render_sql(template text, bindings jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_segments constant text[] := string_to_array(template, '{{');
    v_sql text := c_segments[1];
    v_segment text;
    v_placeholder text;
    v_name text;
BEGIN
    FOREACH v_segment IN ARRAY c_segments[2 :] LOOP
        v_placeholder := split_part(v_segment, '}}', 1);
        v_name := split_part(v_placeholder, ':', 1);
        IF NOT bindings ? v_name OR jsonb_typeof(bindings -> v_name) = 'array'
           OR split_part(v_placeholder, ':', 2) NOT IN ('', 'literal', 'identifier') THEN
            RAISE 'placeholder {{%}} has an unknown format or no scalar binding', v_placeholder;
        END IF;
        v_sql := concat(v_sql,
                        CASE split_part(v_placeholder, ':', 2)
                            WHEN 'literal' THEN quote_nullable(bindings ->> v_name)
                            WHEN 'identifier' THEN quote_ident(bindings ->> v_name)
                            ELSE bindings ->> v_name END,
                        substr(v_segment, length(v_placeholder) + 3));
    END LOOP;
    RETURN v_sql;
END $$;

-- Renders template for each of names, bound to {{name}}, and joins the results with separator.
CREATE FUNCTION render_names(names text[], template text, separator text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN array_to_string(ARRAY(SELECT render_sql(template, jsonb_build_object('name', name)) FROM unnest(names) name),
                           separator);
END $$;
