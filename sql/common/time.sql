-- Elapsed time and deadlines.

CREATE FUNCTION get_seconds_since(start_time timestamptz) RETURNS numeric
LANGUAGE sql
RETURN round(extract(epoch FROM clock_timestamp() - start_time), 4);

-- If preemption_probability is set, a non-NULL deadline is also reported as exceeded at random, to test resumption.
CREATE FUNCTION is_deadline_exceeded(deadline timestamptz) RETURNS boolean
LANGUAGE sql PARALLEL SAFE
RETURN deadline IS NOT NULL
       AND (clock_timestamp() > deadline OR (random() < get_setting('preemption_probability')::float8) IS TRUE);
