-- Resolves the time column and the time constraints. Both are converted to numeric, in seconds for dates and timestamps.

-- A float is cast through text, which preserves all its digits.
CREATE FUNCTION build_numeric_time_sql(time_column source_column) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN get_type_category(time_column.type) <> 'number' THEN 'extract(epoch FROM event_time)'
                WHEN get_base_type(time_column.type) = ANY ('{float4, float8}'::regtype[]) THEN 'event_time::text::numeric'
                ELSE 'event_time::numeric' END
$$;

-- A cheaper form of event_time whose differences are exact: microseconds for dates and timestamps, and otherwise its own unit.
CREATE FUNCTION build_ticks_sql(time_column source_column) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN get_type_category(time_column.type) <> 'number' THEN 'round(date_part(''epoch'', event_time) * 1e6::float8)'
                WHEN get_base_type(time_column.type) = ANY ('{int2, int4, int8}'::regtype[]) THEN 'event_time::bigint'
                ELSE build_numeric_time_sql(time_column) END
$$;

-- Converts a value of parse_duration to ticks. Between integers, no difference lies between a limit and its floor.
CREATE FUNCTION convert_to_ticks(time_column source_column, duration numeric) RETURNS numeric
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN get_type_category(time_column.type) <> 'number' THEN floor(duration * 1000000)
                WHEN get_base_type(time_column.type) = ANY ('{int2, int4, int8}'::regtype[]) AND duration IS NOT NULL
                THEN least(floor(duration), 9e18) ELSE duration END
$$;

-- Converts a float8 number of ticks to the type of a result's gap: a number, or an interval.
CREATE FUNCTION build_gap_sql(time_column source_column, ticks_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(CASE get_type_category(time_column.type) WHEN 'number' THEN '(%s)::numeric::float8'
                       ELSE 'justify_hours(make_interval(secs => nullif(%s, ''Infinity'') / 1e6))' END, ticks_sql)
$$;

CREATE FUNCTION parse_duration(time_column source_column, option_name text, option_value text) RETURNS numeric
LANGUAGE plpgsql AS $$
DECLARE
    v_type_category text := get_type_category(time_column.type);
    v_duration numeric;
BEGIN
    IF option_value ~* '^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?\s*$' THEN
        v_duration := option_value::numeric * CASE v_type_category WHEN 'date' THEN 86400 ELSE 1 END;
        PERFORM require_option(v_type_category IN ('number', 'date') OR v_duration <= 0, option_name, option_value,
                               format('an interval with a unit, such as ''30 days'', because column "%s" has type %s',
                                      time_column.name, time_column.type));
    ELSIF option_value IS NOT NULL THEN
        PERFORM require_option(v_type_category <> 'number', option_name, option_value,
                               format('a number without a unit, because column "%s" has type %s',
                                      time_column.name, time_column.type));
        BEGIN
            v_duration := extract(epoch FROM option_value::interval);
        EXCEPTION WHEN data_exception THEN
            PERFORM require_option(false, option_name, option_value, 'an interval, such as ''30 days'' or ''2 hours''');
        END;
        PERFORM require_option(date_trunc('month', option_value::interval) = '0' AND option_value !~* 'mon|y(ea)?r|inf'
                                   AND option_value !~ '^[\d\s.]+M$',
                               option_name, option_value,
                               'in weeks, days or smaller units, because months and years differ in length');
    END IF;
    PERFORM require_option(v_duration >= 0, option_name, option_value, '0 or more');
    RETURN v_duration;
END $$;

CREATE FUNCTION find_sequence_columns(run run) RETURNS run
LANGUAGE plpgsql AS $$
DECLARE
    v_options options := run.options;
    v_constraints time_constraints;
BEGIN
    PERFORM parse_column_list(v_options.source, 'sequence', v_options.sequence);
    v_options.basket := v_options.sequence;
    run.options := v_options;
    run := find_basket_columns(run);
    PERFORM require_distinct_column_names((run.source).group_by, 'group_by',
        '{pattern, elements, text, median_gap, next_item, probability, step, conversion, step_conversion, drop_off, times}');
    run.source.event_time := find_key_column(v_options.source, v_options.ordered_by);
    IF get_type_category(((run.source).event_time).type) IN ('categorical', 'boolean') THEN
        PERFORM raise_error('invalid source',
                            format('ordered_by column "%s" has the unsupported type %s',
                                   v_options.ordered_by, ((run.source).event_time).type),
                            'ordered_by must name a column of timestamps, dates or numbers.');
    END IF;
    v_constraints := ROW(coalesce(parse_duration((run.source).event_time, 'min_gap', v_options.min_gap), 0),
                         parse_duration((run.source).event_time, 'max_gap', v_options.max_gap),
                         coalesce(parse_duration((run.source).event_time, 'window_size', v_options.window_size), 0),
                         parse_duration((run.source).event_time, 'max_span', v_options.max_span),
                         coalesce(v_options.contiguous, false));
    run.source.session_gap := parse_duration((run.source).event_time, 'session_gap', v_options.session_gap);
    PERFORM require_option(v_constraints.max_gap > v_constraints.min_gap, 'max_gap', v_options.max_gap,
                           format('greater than min_gap, which is %s', coalesce(v_options.min_gap, '0')));
    IF v_constraints IS DISTINCT FROM ROW(0, NULL, 0, NULL, false)::time_constraints
       OR v_options.routine = 'pattern_sequences' THEN
        run.source.constraints := v_constraints;
    END IF;
    RETURN run;
END $$;
