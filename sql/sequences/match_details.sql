-- Describes a candidate's matches, for the sequence kernel. ticks is indexed by bit.

-- Without constraints. The arguments have the bit of the first match in each sequence.
CREATE FUNCTION describe_first_matches(antecedent_bits integer[], pattern_bits integer[], ticks float8[]) RETURNS match_details
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ROW(NULL::integer, NULL::integer, ARRAY(
        SELECT ticks[bit] - ticks[antecedent_bits[width_bucket(bit, (SELECT antecedent_bits[:]))]]
        FROM (SELECT unnest(pattern_bits)) bits (bit)));
END $$;

-- Under constraints. Each match of the antecedent is followed by the next match of the pattern, if that is within its limits.
-- A sequence's gap is that of its first such pair.
CREATE FUNCTION describe_constrained_matches(antecedent matches, pattern matches, start_bits integer[], ticks float8[])
RETURNS match_details LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_starts integer[] := pattern.element_starts;
    v_ends integer[] := pattern.element_ends;
    v_details match_details;
BEGIN
    SELECT cardinality(v_starts), count(*), array_agg(gap) FILTER (WHERE is_first) INTO v_details
    FROM (SELECT ticks[v_starts[next_index]] - ticks[antecedent_end] AS gap,
                 sequence_index IS DISTINCT FROM lag(sequence_index) OVER () AS is_first
          FROM (SELECT *, width_bucket(min_start - 1, (SELECT v_starts[:])) + 1 AS next_index,
                       width_bucket(antecedent_end, (SELECT start_bits[:])) AS sequence_index
                FROM (SELECT unnest(antecedent.element_ends), unnest(antecedent.min_next_starts),
                             unnest(antecedent.max_next_starts), unnest(antecedent.max_next_ends))
                    antecedent_matches (antecedent_end, min_start, max_start, max_end) OFFSET 0) pairs
          WHERE v_starts[next_index] <= max_start AND v_ends[next_index] <= max_end) followed;
    RETURN v_details;
END $$;

-- For the first match in each sequence, the ticks of each element's start. It walks back from the last element, and takes the
-- earliest match of each previous one whose limits allow the rest. path_matches has the matches of each prefix of pattern.
CREATE FUNCTION trace_first_matches(pattern integer[], path_matches matches[], first_bits integer[], ticks float8[])
RETURNS match_details LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_matches matches := path_matches[cardinality(pattern)];
    v_indexes integer[] := ARRAY(SELECT width_bucket(unnest(first_bits), (SELECT v_matches.element_starts[:])));
    c_last_ends constant integer[] := ARRAY(SELECT (SELECT v_matches.element_ends[:])[unnest(v_indexes)]);
    v_starts integer[];
    v_ends integer[];
    v_ticks float8[];
BEGIN
    FOR depth IN REVERSE cardinality(pattern) .. 1 LOOP
        CONTINUE WHEN pattern[depth + 1] < 0;
        v_matches := path_matches[depth];
        IF v_starts IS NOT NULL THEN
            v_indexes := ARRAY(
                SELECT 1 + greatest(width_bucket(next_start - 1, (SELECT v_matches.max_next_starts[:])),
                                    width_bucket(next_end - 1, (SELECT v_matches.max_next_ends[:])),
                                    width_bucket(last_end - 1, (SELECT v_matches.max_pattern_ends[:])))
                FROM unnest(v_starts, v_ends, c_last_ends) later (next_start, next_end, last_end));
        END IF;
        v_starts := ARRAY(SELECT (SELECT v_matches.element_starts[:])[unnest(v_indexes)]);
        v_ends := ARRAY(SELECT (SELECT v_matches.element_ends[:])[unnest(v_indexes)]);
        v_ticks := ARRAY(SELECT ticks[unnest(v_starts)]) || v_ticks;
    END LOOP;
    RETURN ROW(NULL::integer, NULL::integer, v_ticks);
END $$;
