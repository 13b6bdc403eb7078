-- Computes the cut points of a numeric column. sorted_values has its distinct values in ascending order, and counts their counts.

-- The number with the fewest digits in the interval (lower_bound, upper_bound].
CREATE FUNCTION find_shortest_decimal(lower_bound numeric, upper_bound numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE AS $$
    SELECT cut FROM generate_series(-18, scale(upper_bound)) digits,
         LATERAL (VALUES (trunc(upper_bound, digits)), (trunc(upper_bound, digits) - ('1e' || -digits)::numeric)) cuts (cut)
    WHERE cut > lower_bound AND cut <= upper_bound ORDER BY digits, cut DESC LIMIT 1
$$;

-- A value that occurs in at least 1 / bin_count of the rows gets a singleton bin. The remaining bins are allocated to the
-- segments between such values, in proportion to their row counts.
CREATE FUNCTION compute_equal_frequency_cuts(sorted_values numeric[], counts bigint[], bin_count integer)
RETURNS TABLE (value numeric, is_after boolean)
LANGUAGE sql IMMUTABLE AS $$
    WITH classified AS (
        SELECT *, count * bin_count >= sum(count) OVER () OR cardinality(sorted_values) <= bin_count AS is_singleton
        FROM unnest(sorted_values, counts) histogram (value, count)
    ), cumulative AS (
        SELECT *, count(*) FILTER (WHERE is_singleton) OVER by_value AS segment_id,
               sum(count) FILTER (WHERE NOT is_singleton) OVER by_value AS cumulative_count,
               (bin_count - count(*) FILTER (WHERE is_singleton) OVER ())
                   / sum(count) FILTER (WHERE NOT is_singleton) OVER () AS bins_per_row
        FROM classified WINDOW by_value AS (ORDER BY value)
    ), segments AS (
        SELECT *, min(cumulative_count - count) OVER (PARTITION BY segment_id) AS segment_start,
               max(cumulative_count) OVER (PARTITION BY segment_id) AS segment_end
        FROM cumulative WHERE NOT is_singleton
    ), bins AS (
        SELECT segment_id, min(value) AS min_value, max(value) AS max_value FROM segments
        GROUP BY segment_id, floor((cumulative_count - count / 2.0 - segment_start)
                                   * greatest(1, round(segment_end * bins_per_row) - round(segment_start * bins_per_row))
                                   / (segment_end - segment_start))
    )
    SELECT value, unnest('{false, true}'::boolean[]) FROM classified WHERE is_singleton
    UNION ALL
    SELECT find_shortest_decimal(previous_max_value, min_value), false
    FROM (SELECT lag(max_value) OVER (PARTITION BY segment_id ORDER BY min_value), min_value
          FROM bins) gaps (previous_max_value, min_value)
    WHERE previous_max_value IS NOT NULL
$$;

-- The cuts are rounded to a ten-thousandth of the bin width, or finer.
CREATE FUNCTION compute_equal_width_cuts(sorted_values numeric[], bin_count integer) RETURNS SETOF numeric
LANGUAGE sql IMMUTABLE AS $$
    SELECT round(sorted_values[1] + value_range * cut_index / bin_count, 4 - floor(log(value_range / bin_count))::integer)
    FROM nullif(sorted_values[cardinality(sorted_values)] - sorted_values[1], 0) value_range,
         generate_series(1, bin_count - 1) cut_index
    WHERE value_range IS NOT NULL
$$;

-- Minimizes the within-bin sum of squared deviations by dynamic programming (Wang and Song, 2011). The optimal start of the last
-- bin is nondecreasing in its end, so the ends are processed in halving strides, each bounded by the optima of its neighbours.
CREATE FUNCTION compute_kmeans_cuts(sorted_values numeric[], counts bigint[], bin_count integer) RETURNS SETOF numeric
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    c_value_count constant integer := cardinality(sorted_values);
    v_prefix_counts float8[] := '[0:0]={0}'::float8[];
    v_prefix_sums float8[] := '[0:0]={0}'::float8[];
    v_gains float8[];         -- per prefix of the values: the sum of squared deviations from a fixed value that its bins explain
    v_next_gains float8[];    -- the same with one more bin
    v_cut_indexes integer[];  -- a row-major matrix, by bin count and prefix length: the number of values before the last bin
    v_row_offset integer;
    v_stride integer;
    v_gain float8;
    v_prefix_length integer := c_value_count;
BEGIN
    bin_count := least(bin_count, c_value_count);
    FOR v_index IN 1 .. c_value_count LOOP
        v_prefix_counts[v_index] := v_prefix_counts[v_index - 1] + counts[v_index];
        v_prefix_sums[v_index] := v_prefix_sums[v_index - 1]
            + counts[v_index] * (sorted_values[v_index] - sorted_values[(c_value_count + 1) / 2])::float8;
        v_gains[v_index] := v_prefix_sums[v_index] ^ 2 / v_prefix_counts[v_index];
    END LOOP;
    v_cut_indexes := array_fill(NULL::integer, ARRAY[bin_count * c_value_count]);
    FOR v_bin_index IN 2 .. bin_count LOOP
        v_row_offset := (v_bin_index - 1) * c_value_count;
        v_next_gains := array_fill(-1::float8, ARRAY[c_value_count]);
        v_stride := 1 << floor(log(2, c_value_count))::integer;
        WHILE v_stride > 0 LOOP
            FOR v_end_index IN v_stride .. c_value_count BY 2 * v_stride LOOP
                FOR v_cut_index IN
                    greatest(v_bin_index - 1,
                             CASE WHEN v_end_index > v_stride THEN v_cut_indexes[v_row_offset + v_end_index - v_stride] END)
                    .. least(v_end_index - 1, v_cut_indexes[v_row_offset + v_end_index + v_stride])
                LOOP
                    v_gain := v_gains[v_cut_index] + (v_prefix_sums[v_end_index] - v_prefix_sums[v_cut_index])
                                                     * (v_prefix_sums[v_end_index] - v_prefix_sums[v_cut_index])
                                                     / (v_prefix_counts[v_end_index] - v_prefix_counts[v_cut_index]);
                    CONTINUE WHEN v_gain <= v_next_gains[v_end_index];
                    v_next_gains[v_end_index] := v_gain;
                    v_cut_indexes[v_row_offset + v_end_index] := v_cut_index;
                END LOOP;
            END LOOP;
            v_stride := v_stride / 2;
        END LOOP;
        v_gains := v_next_gains;
    END LOOP;

    FOR v_bin_index IN REVERSE bin_count .. 2 LOOP
        v_prefix_length := v_cut_indexes[(v_bin_index - 1) * c_value_count + v_prefix_length];
        RETURN NEXT find_shortest_decimal(sorted_values[v_prefix_length], sorted_values[v_prefix_length + 1]);
    END LOOP;
END $$;
