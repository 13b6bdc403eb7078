-- Numeric functions for significance tests and interest measures.

-- Uses Stirling's series, because lgamma requires PostgreSQL 18.
CREATE FUNCTION compute_log_factorial(n float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN n < 20 THEN ln(factorial(n::bigint)::float8)
            ELSE n * ln(n) - n + ln(2 * pi() * n) / 2 + 1 / (12 * n) - 1 / (360 * n ^ 3) + 1 / (1260 * n ^ 5) END;

-- Fisher's one-sided exact test: the probability that random subsets of count_a and count_b out of total_count baskets have
-- at least joint_count baskets in common. It sums the smaller tail, away from the mean, until the terms are negligible.
CREATE FUNCTION compute_fisher_p_value(joint_count float8, count_a float8, count_b float8, total_count float8) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10000 AS $$
DECLARE
    v_log_probability float8;
    v_term float8 := 1;
    v_sum float8 := 0;
BEGIN
    IF joint_count <= greatest(0, count_a + count_b - total_count) THEN
        RETURN 1;
    ELSIF joint_count < count_a * count_b / total_count THEN
        RETURN 1 - compute_fisher_p_value(count_a - joint_count + 1, count_a, total_count - count_b, total_count);
    END IF;

    v_log_probability := compute_log_factorial(count_a) + compute_log_factorial(total_count - count_a)
        + compute_log_factorial(count_b) + compute_log_factorial(total_count - count_b)
        - compute_log_factorial(total_count) - compute_log_factorial(joint_count)
        - compute_log_factorial(count_a - joint_count) - compute_log_factorial(count_b - joint_count)
        - compute_log_factorial(total_count - count_a - count_b + joint_count);
    WHILE v_term > v_sum * 1e-14 LOOP
        v_sum := v_sum + v_term;
        v_term := v_term * (count_a - joint_count) * (count_b - joint_count)
            / ((joint_count + 1) * (total_count - count_a - count_b + joint_count + 1));
        joint_count := joint_count + 1;
    END LOOP;
    -- exp() raises an error on underflow.
    RETURN CASE WHEN v_log_probability < -700 THEN 0 ELSE least(1, exp(v_log_probability) * v_sum) END;
END $$;

-- Fisher's exact test that two proportions differ, doubled for its two tails.
CREATE FUNCTION compute_two_sided_p_value(count_a float8, total_a float8, count_b float8, total_b float8) RETURNS float8
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN least(1, 2 * compute_fisher_p_value(count_a, count_a + count_b, total_a, total_a + total_b),
             2 * compute_fisher_p_value(count_b, count_a + count_b, total_b, total_a + total_b));

-- Division by zero returns an infinity or NaN, as in IEEE 754, whereas PostgreSQL's operator raises an error.
CREATE FUNCTION divide_ieee(dividend float8, divisor float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN divisor <> 0 THEN dividend / divisor ELSE dividend * 'Infinity'::float8 END;

-- The log-likelihood ratio of the rule's count against the expected count under independence. It is low both for a coincidental
-- pair (low count) and for a very frequent item (low lift).
CREATE FUNCTION compute_strength(count float8, lift float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN count * (ln(lift) - 1 + 1 / lift);

-- Negative if lift is below 1, so that a negative association ranks last.
CREATE FUNCTION compute_signed_strength(count float8, lift float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN sign(lift - 1) * compute_strength(count, lift);

-- The first numbers bracket the median of a long list, so only those within the bracket are sorted. If it misses, all are.
CREATE FUNCTION compute_median(lists float_list[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    v_bracket float8[];
    v_count bigint;
    v_lower_count bigint;
    v_numbers float8[];
BEGIN
    IF cardinality(lists[1].numbers) > 3000 THEN
        SELECT percentile_disc('{0.45, 0.55}'::float8[]) WITHIN GROUP (ORDER BY number) INTO v_bracket
        FROM unnest(lists[1].numbers[: 1000]) number;
        SELECT count(*), count(*) FILTER (WHERE number < v_bracket[1]),
               array_agg(number) FILTER (WHERE number BETWEEN v_bracket[1] AND v_bracket[2])
        INTO v_count, v_lower_count, v_numbers FROM (SELECT unnest(l.numbers) FROM unnest(lists) l) n (number);
        IF v_lower_count <= (v_count - 1) / 2 AND v_count / 2 < v_lower_count + cardinality(v_numbers) THEN
            v_numbers := ARRAY(SELECT unnest(v_numbers) ORDER BY 1
                               OFFSET (v_count - 1) / 2 - v_lower_count LIMIT 2 - v_count % 2);
            lists := ARRAY[ROW(v_numbers)::sqlmine_internal.float_list];
        END IF;
    END IF;
    RETURN (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY number)
            FROM (SELECT unnest(l.numbers) FROM unnest(lists) l) n (number));
END $$;

-- The probability that a standard normal variable exceeds z, within 0.3% of its value (Borjesson and Sundberg, 1979).
CREATE FUNCTION compute_normal_tail(z float8) RETURNS float8
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (z < 0)::integer + CASE WHEN abs(z) > 37 THEN 0 ELSE CASE WHEN z < 0 THEN -1 ELSE 1 END
    * exp(-z * z / 2) / sqrt(2 * pi()) / (0.661 * abs(z) + 0.339 * sqrt(z * z + 5.51)) END;
