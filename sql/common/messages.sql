-- Formats names and numbers for messages.

CREATE FUNCTION format_name_list(names text[], max_name_count integer DEFAULT 20) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '"' || array_to_string(names[:max_name_count], '", "') || '"'
       || CASE WHEN cardinality(names) > max_name_count THEN ' and ' || (cardinality(names) - max_name_count)::text || ' more'
               ELSE '' END;

CREATE FUNCTION format_count(number numeric) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(round(number)::text, '(\d)(?=(\d{3})+$)', '\1,', 'g');

-- count / total to three significant digits. It is rounded down, so that count meets it when it is used as a threshold.
CREATE FUNCTION compute_fraction(count numeric, total numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN trim_scale(trunc(count / total, 2 - floor(log(count / total))::integer));

CREATE FUNCTION list_bigrams(name text) RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$
    SELECT substr(' ' || lower(name) || ' ', start_index, 2) FROM generate_series(1, length(name) + 1) start_index
$$;

-- The most similar candidate by the Dice coefficient of their bigrams, or NULL if none is similar.
CREATE FUNCTION find_similar_name(name text, candidates text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT candidate
    FROM unnest(candidates) candidate,
         LATERAL (SELECT count(*) * 2.0 / (length(name) + length(candidate) + 2) AS similarity
                  FROM (SELECT list_bigrams(name) INTERSECT ALL SELECT list_bigrams(candidate)) common_bigrams) dice
    WHERE similarity >= 0.35 ORDER BY similarity DESC LIMIT 1
$$;

-- The separator for "then". The source is ASCII, so that it installs in a database of any encoding.
CREATE FUNCTION get_arrow() RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE getdatabaseencoding() WHEN 'UTF8' THEN convert_from(decode('20e2869220', 'hex'), 'UTF8') ELSE ' -> ' END;
