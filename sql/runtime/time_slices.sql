-- A long search runs in time slices. At a slice's deadline each task returns its results and its pending work, so the
-- coordinator can sum the result counts, and raise the result limit error without waiting for the slowest task.

-- The capacity that remains below max_result_count, as a multiple of result_count.
CREATE FUNCTION compute_remaining_capacity_ratio(result_count numeric, max_result_count numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN (max_result_count - result_count) / greatest(result_count, 1);

-- A slice is as long as the run's elapsed time, which amortizes the cost of resuming. Results arrive in bursts, so slices shorten
-- well before a limit. At that result count, writing the results would cost far more than the extra slices.
CREATE FUNCTION choose_time_slice_seconds(remaining_capacity_ratio numeric) RETURNS numeric
LANGUAGE sql AS $$
    SELECT coalesce(elapsed_seconds * get_setting('time_slice_fraction')::numeric,
                    least(greatest(1.5, elapsed_seconds),
                          greatest(0.5, elapsed_seconds * greatest(0.1, 0.2 * remaining_capacity_ratio))))
    FROM get_run_seconds() elapsed_seconds
$$;
