-- Finds the best conjunction in a cube: the sums for each combination of the bins of some attributes. A cell's key has 12 bits
-- for each attribute. The search replaces one attribute's bins with its conditions at a time, and discards the partial
-- conjunctions whose optimistic estimate is below the best quality so far.

CREATE FUNCTION compute_quality(kind text, baseline float8, min_count float8, sum1 float8, sum2 float8, sum3 float8, sum4 float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN sum3 IS NULL THEN CASE WHEN sum1 >= min_count THEN sum2 / sqrt(sum1) END
            WHEN kind = 'sum' THEN abs(sum3 * (1 - baseline) - sum1 * baseline)
                                   / sqrt(greatest(sum2 * baseline * baseline + sum4 * (1 - baseline) * (1 - baseline), 1e-200))
            WHEN least(sum1, sum3) >= min_count THEN sqrt(sum1 + sum3) * abs(sum4 / sum3 - sum2 / sum1 - baseline) END;

-- By the Cauchy-Schwarz inequality, the sum of this term over some cells is at least the squared quality of any union of them.
-- A difference of means has no such bound, because the mix of cells may differ between the groups.
CREATE FUNCTION compute_bound_term(kind text, baseline float8, sum1 float8, sum2 float8, sum3 float8, sum4 float8)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN sum3 IS NULL THEN CASE WHEN sum2 > 1e-100 AND sum1 > 0 THEN sum2 * sum2 / sum1 ELSE 0 END
            WHEN kind = 'sum' THEN compute_quality(kind, baseline, 0, sum1, sum2, sum3, sum4) ^ 2
            ELSE 'Infinity' END;

-- bin_counts has the number of bins of each ordered attribute, and NULL for a categorical one. The first attribute has the
-- highest bits of a key. Qualities are compared as reals, so that rounding errors in the sums do not decide ties.
CREATE FUNCTION search_cube(keys bigint[], sums1 float8[], sums2 float8[], sums3 float8[], sums4 float8[], bin_counts integer[],
                            objective segment_objective, min_quality real, OUT quality real, OUT codes bigint)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c_kind constant text := objective.kind;
    c_baseline constant float8 := objective.baseline;
    c_min_count constant float8 := objective.min_count;
    c_min_bound constant float8 := min_quality::float8 ^ 2 * 0.99999;
    v_shift integer;
    v_bin_count integer;
BEGIN
    FOR attribute_index IN 1 .. cardinality(bin_counts) LOOP
        v_shift := 12 * (cardinality(bin_counts) - attribute_index);
        v_bin_count := bin_counts[attribute_index];
        CONTINUE WHEN v_bin_count IS NULL;
        IF attribute_index > 1 AND c_kind <> 'mean' THEN
            WITH cells AS NOT MATERIALIZED (
                SELECT unnest(keys) AS key, unnest(sums1) AS s1, unnest(sums2) AS s2, unnest(sums3) AS s3, unnest(sums4) AS s4)
            SELECT array_agg(key), array_agg(s1), array_agg(s2), array_agg(s3) FILTER (WHERE s3 IS NOT NULL),
                   array_agg(s4) FILTER (WHERE s3 IS NOT NULL)
            INTO keys, sums1, sums2, sums3, sums4
            FROM cells WHERE (key >> (v_shift + 12) IN (
                SELECT key >> (v_shift + 12) FROM cells GROUP BY 1
                HAVING sum(compute_bound_term(c_kind, c_baseline, s1, s2, s3, s4)) >= c_min_bound)) IS TRUE;
            EXIT WHEN keys IS NULL;
        END IF;
        -- A cell provides the sums below each cut between it and the next cell, and above each cut between the previous cell
        -- and it. A NULL bin is a partition of its own.
        SELECT array_agg(key), array_agg(s1), array_agg(s2), array_agg(s3) FILTER (WHERE s3 IS NOT NULL),
               array_agg(s4) FILTER (WHERE s3 IS NOT NULL)
        INTO keys, sums1, sums2, sums3, sums4
        FROM (SELECT other_bins | (CASE WHEN bin = 0 THEN 0 WHEN cut > bin THEN 1024 + cut ELSE 2048 + cut END << v_shift) AS key,
                     CASE WHEN cut > bin THEN below1 ELSE total1 - below1 + s1 END AS s1,
                     CASE WHEN cut > bin THEN below2 ELSE total2 - below2 + s2 END AS s2,
                     CASE WHEN cut > bin THEN below3 ELSE total3 - below3 + s3 END AS s3,
                     CASE WHEN cut > bin THEN below4 ELSE total4 - below4 + s4 END AS s4
              FROM (SELECT *, generate_series(CASE bin WHEN 0 THEN 0 ELSE coalesce(previous_bin, 1) + 1 END,
                                              CASE bin WHEN 0 THEN 0 ELSE coalesce(next_bin, v_bin_count) END) AS cut
                    FROM (SELECT other_bins, bin, lag(bin) OVER w AS previous_bin, lead(bin) OVER w AS next_bin,
                                 sum(s1) OVER w AS below1, sum(s2) OVER w AS below2, sum(s3) OVER w AS below3,
                                 sum(s4) OVER w AS below4, sum(s1) OVER r AS total1, sum(s2) OVER r AS total2,
                                 sum(s3) OVER r AS total3, sum(s4) OVER r AS total4, s1, s2, s3, s4
                          FROM (SELECT key & ~(4095::bigint << v_shift) AS other_bins, (key >> v_shift) & 4095 AS bin, *
                                FROM (SELECT unnest(keys), unnest(sums1), unnest(sums2), unnest(sums3), unnest(sums4))
                                    cells (key, s1, s2, s3, s4)) split_cells
                          WINDOW w AS (PARTITION BY other_bins, bin = 0 ORDER BY bin ROWS UNBOUNDED PRECEDING),
                                 r AS (PARTITION BY other_bins, bin = 0 ORDER BY bin
                                       ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
                         ) cumulative) cuts) conditions
        WHERE v_shift > 0 OR compute_quality(c_kind, c_baseline, c_min_count, s1, s2, s3, s4) >= min_quality * 0.99999;
        EXIT WHEN keys IS NULL;
    END LOOP;

    SELECT cell_quality::real, key INTO quality, codes
    FROM (SELECT key, compute_quality(c_kind, c_baseline, c_min_count, s1, s2, s3, s4) AS cell_quality
          FROM (SELECT unnest(keys), unnest(sums1), unnest(sums2), unnest(sums3), unnest(sums4)) cells (key, s1, s2, s3, s4)
         ) qualities
    WHERE cell_quality >= min_quality * 0.99999 ORDER BY 1 DESC, key LIMIT 1;
END $$;
