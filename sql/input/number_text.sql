-- Normalizes numeric items that are cast to text because the taxonomy's nodes have a different type.

-- Returns the same text for equal numbers, such as 1.0 and 1.00, or 0 and -0. Non-numeric text is returned unchanged.
CREATE FUNCTION normalize_number(number_text text, number_type text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN number_type IS NULL OR number_text COLLATE "C" !~ '^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$' THEN number_text
            WHEN number_type = 'numeric' THEN trim_scale(number_text::numeric)::text
            ELSE (number_text::float8 + 0)::text END;

CREATE FUNCTION normalize_number(number_texts text[], number_type text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY(SELECT normalize_number(number_text, number_type) FROM unnest(number_texts) number_text);
