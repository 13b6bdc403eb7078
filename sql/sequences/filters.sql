-- Selects the patterns that satisfy the options. A pattern is an array of item ids, negated unless they start an element.

-- Each item of pattern, with the number of its element.
CREATE FUNCTION list_pattern_items(pattern integer[]) RETURNS TABLE (item_id integer, element_number bigint)
LANGUAGE sql IMMUTABLE AS $$
    SELECT abs(extension), count(*) FILTER (WHERE extension > 0) OVER (ROWS UNBOUNDED PRECEDING) FROM unnest(pattern) extension
$$;

CREATE FUNCTION reverse_pattern(pattern integer[]) RETURNS integer[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(extension ORDER BY element_number DESC, item_id)
    FROM ROWS FROM (list_pattern_items(pattern), unnest(pattern)) items (item_id, element_number, extension)
$$;

-- The number of items before the last element.
CREATE FUNCTION get_antecedent_length(pattern integer[]) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_index integer := cardinality(pattern);
BEGIN
    WHILE pattern[v_index] < 0 LOOP
        v_index := v_index - 1;
    END LOOP;
    RETURN v_index - 1;
END $$;

-- The patterns with one item fewer. A contiguous subsequence, as GSP defines it, cannot lose a whole inner element.
CREATE FUNCTION list_subpatterns(pattern integer[], is_contiguous boolean) RETURNS SETOF integer[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN pattern[index] > 0 AND pattern[index + 1] < 0
                THEN pattern[: index - 1] || -pattern[index + 1] || pattern[index + 2 :]
                ELSE pattern[: index - 1] || pattern[index + 1 :] END
    FROM generate_subscripts(pattern, 1) index
    WHERE cardinality(pattern) > 1
      AND (NOT is_contiguous OR index IN (1, cardinality(pattern)) OR pattern[index] < 0 OR pattern[index + 1] < 0)
$$;

-- Deselects the patterns for which no item of element_sql, a slice of item_ids, is in items.
CREATE FUNCTION require_pattern_items(source source_description, items text[], element_sql text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$
        UPDATE pg_temp.sqlmine_sequential_patterns p SET is_selected = false
        FROM (SELECT group_id, ARRAY(SELECT sign * item_id FROM unnest(items) WITH ORDINALITY dictionary (item, item_id),
                                            unnest('{1, -1}'::integer[]) sign WHERE %s)::integer[] AS listed_ids
              FROM pg_temp.sqlmine_groups OFFSET 0) g
        WHERE g.group_id = p.group_id AND NOT %s && listed_ids$q$, build_membership_sql(source, items), element_sql);
END $$;

CREATE FUNCTION get_first_element(pattern integer[]) RETURNS integer[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT item_id FROM list_pattern_items(pattern) WHERE element_number = 1)
$$;

-- With contiguous subsequences, the patterns between a selected one and a selected superpattern may all fail starts_with or
-- ends_with, so the descent continues through them.
CREATE FUNCTION deselect_dominated_patterns(options options, is_contiguous boolean) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
DECLARE
    c_is_recursive constant boolean := is_contiguous AND coalesce(options.starts_with, options.ends_with) IS NOT NULL;
    c_is_closed constant boolean := options.keep = 'closed';
BEGIN
    WITH RECURSIVE subpatterns AS (
        SELECT group_id, list_subpatterns(item_ids, is_contiguous) AS item_ids, count
        FROM pg_temp.sqlmine_sequential_patterns WHERE is_selected
        UNION
        SELECT group_id, list_subpatterns(item_ids, is_contiguous), count FROM subpatterns
        WHERE c_is_recursive
          AND (group_id, item_ids) NOT IN (SELECT group_id, item_ids FROM pg_temp.sqlmine_sequential_patterns WHERE is_selected)
    )
    UPDATE pg_temp.sqlmine_sequential_patterns p SET is_selected = false FROM subpatterns s
    WHERE (s.group_id, s.item_ids) = (p.group_id, p.item_ids) AND p.is_selected AND (s.count = p.count OR NOT c_is_closed);
END $$;

CREATE FUNCTION filter_patterns(options options, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_min_size constant integer := options.min_size;
BEGIN
    IF is_reversed_search(options) THEN
        UPDATE pg_temp.sqlmine_sequential_patterns SET item_ids = reverse_pattern(item_ids) WHERE true;
        PERFORM require_pattern_items(source, options.starts_with, 'get_first_element(item_ids)')
        WHERE options.starts_with IS NOT NULL;
    END IF;
    PERFORM require_pattern_items(source, options.must_contain, 'item_ids') WHERE options.must_contain IS NOT NULL;
    UPDATE pg_temp.sqlmine_sequential_patterns SET is_selected = false
    WHERE c_min_size IS NOT NULL AND cardinality(item_ids) < c_min_size;
    PERFORM deselect_dominated_patterns(options, has_limited_gap(source)) WHERE options.keep <> 'all';
END $$;

CREATE FUNCTION keep_top_patterns(top_k integer) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    UPDATE pg_temp.sqlmine_sequential_patterns p SET is_selected = false
    FROM (SELECT group_id, (array_agg(count ORDER BY count DESC))[top_k] AS min_count
          FROM pg_temp.sqlmine_sequential_patterns WHERE is_selected GROUP BY group_id) thresholds
    WHERE thresholds.group_id = p.group_id AND p.count < min_count;
END $$;

-- A step is a pair of items in consecutive elements.
CREATE FUNCTION list_pattern_steps(pattern integer[]) RETURNS bigint[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT DISTINCT a.item_id::bigint << 32 | b.item_id
                 FROM list_pattern_items(pattern) a JOIN list_pattern_items(pattern) b ON b.element_number = a.element_number + 1)
$$;

-- Keeps up to max_count patterns of each group, in descending order of count times number of different items after the first.
-- It skips a pattern if half of its steps are in kept patterns, or if it only reorders three or more items of one of them.
-- A group without any step keeps its most frequent patterns.
CREATE FUNCTION keep_distinct_patterns(max_count integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_group_id integer;
    v_pattern record;
    v_kept_patterns text[];
    v_kept_item_sets integer_list[];
    v_kept_steps bigint[];
BEGIN
    FOR v_group_id IN SELECT DISTINCT group_id FROM pg_temp.sqlmine_sequential_patterns WHERE is_selected LOOP
        v_kept_patterns := '{}';
        v_kept_item_sets := '{}';
        v_kept_steps := '{}';
        FOR v_pattern IN
            SELECT * FROM (
                SELECT item_ids, count, list_pattern_steps(item_ids) AS steps,
                       ARRAY(SELECT DISTINCT abs(unnest(item_ids))) AS item_set
                FROM pg_temp.sqlmine_sequential_patterns WHERE is_selected AND group_id = v_group_id OFFSET 0) patterns
            ORDER BY steps = '{}', count * greatest(cardinality(item_set) - 1, 0.5) DESC, cardinality(item_ids), item_ids
        LOOP
            EXIT WHEN cardinality(v_kept_patterns) = max_count OR v_pattern.steps = '{}' AND v_kept_steps <> '{}';
            CONTINUE WHEN v_pattern.steps <> '{}' AND (
                (SELECT count(*) FROM unnest(v_pattern.steps) step WHERE step = ANY (v_kept_steps)) * 2
                    >= cardinality(v_pattern.steps)
                OR cardinality(v_pattern.item_set) > 2 AND v_pattern.item_set <@ ANY (v_kept_item_sets));
            v_kept_patterns := v_kept_patterns || v_pattern.item_ids::text;
            v_kept_item_sets[cardinality(v_kept_patterns)] := v_pattern.item_set;
            v_kept_steps := v_kept_steps || v_pattern.steps;
        END LOOP;
        UPDATE pg_temp.sqlmine_sequential_patterns SET is_selected = false
        WHERE group_id = v_group_id AND is_selected AND item_ids::text <> ALL (v_kept_patterns);
    END LOOP;
END $$;
