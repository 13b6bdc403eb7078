-- pattern_sequences: lists the first match of a pattern in each sequence, under the time constraints that it was mined with.

CREATE FUNCTION describe_pattern_sequences() RETURNS routine_descriptor
LANGUAGE sql IMMUTABLE AS $$
    SELECT '{}'::jsonb,
           '{pattern, output}'::text[], '{matches}'::text[]
$$;

CREATE FUNCTION run_pattern_sequences(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_options constant options := run.options;
    v_mining_options jsonb := get_result_options(find_relation(get_result_table_name(run.output, 'sequences')));
    v_items text[];
    v_encoded_pattern integer[];
BEGIN
    IF v_mining_options IS NULL THEN
        PERFORM raise_error('unusable result',
                            format('there is no run metadata for %s', get_result_table_name(run.output, 'sequences')),
                            'Specify the output of a run of mine_sequences: paths, and not paths_sequences.');
    END IF;
    PERFORM require_option(c_options.source IS NOT NULL OR v_mining_options ? 'source', 'source', c_options.source,
                           'set, because the patterns were mined from a file, a query or a table that no longer exists');
    PERFORM raise_error('unusable result',
                        format('%s was mined as contiguous, with a value of exclude that is not in your run log',
                               get_result_table_name(run.output, 'sequences')), 'Call mine_sequences again.')
    WHERE v_mining_options @> '{"contiguous": true, "withheld": ["exclude"]}';
    IF v_mining_options ? 'taxonomy_name'
       AND (NOT v_mining_options ? 'taxonomy' OR v_mining_options -> 'withheld' ? 'exclude') THEN
        PERFORM raise_error('unusable result',
                            format('%s was mined with the taxonomy %s, %s', get_result_table_name(run.output, 'sequences'),
                                   v_mining_options ->> 'taxonomy_name',
                                   CASE WHEN v_mining_options ? 'taxonomy'
                                        THEN 'and with a value of exclude that is not in your run log'
                                        ELSE 'which no longer exists' END),
                            'Call mine_sequences again.');
    END IF;
    run.options := jsonb_populate_record(NULL::options, v_mining_options - '{label, label_source}'::text[]
                                                        || jsonb_strip_nulls(to_jsonb(c_options)));
    run := read_source(find_sequence_columns(run));
    v_items := ARRAY(SELECT DISTINCT normalize_number(item #>> '{}', ((run.source).item).number_type)
                     FROM jsonb_path_query(c_options.pattern, '$[*][*]') item);
    PERFORM require_option(filter_parsable_items(run.options, run.source, 'pattern', v_items) = v_items, 'pattern',
                           c_options.pattern, format('composed of items of type %s', ((run.source).item).type));
    PERFORM check_listed_items(run.options, run.source, 'pattern', v_items);

    v_encoded_pattern := ARRAY(
        SELECT array_position(v_items, normalize_number(item, ((run.source).item).number_type))
               * CASE item_index WHEN 1 THEN 1 ELSE -1 END
        FROM jsonb_array_elements(c_options.pattern) WITH ORDINALITY elements (element, element_index),
             jsonb_array_elements_text(element) WITH ORDINALITY items (item, item_index)
        ORDER BY element_index, item_index);
    PERFORM publish_result(run, 'matches', build_matches_sql(run, v_items, v_encoded_pattern));
END $$;
