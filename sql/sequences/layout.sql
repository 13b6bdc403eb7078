-- Maps transactions to bits, and merges and projects events values.

CREATE FUNCTION merge_events(partitions events[]) RETURNS events
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
DECLARE
    v_merged events := partitions[1];
    v_partition events;
BEGIN
    FOREACH v_partition IN ARRAY partitions[2 :] LOOP
        v_merged := ROW(
            v_merged.item_ids || v_partition.item_ids,
            v_merged.transaction_ids || ARRAY(SELECT unnest(v_partition.transaction_ids)
                + coalesce(v_merged.transaction_ids[cardinality(v_merged.transaction_ids)], 0)),
            v_merged.sequence_ids || v_partition.sequence_ids,
            v_merged.sequence_lengths || v_partition.sequence_lengths,
            v_merged.min_gap_offsets || v_partition.min_gap_offsets,
            v_merged.max_gap_offsets || v_partition.max_gap_offsets,
            v_merged.max_span_offsets || v_partition.max_span_offsets,
            v_merged.window_offsets || v_partition.window_offsets,
            v_merged.ticks || v_partition.ticks);
    END LOOP;
    RETURN v_merged;
END $$;

CREATE FUNCTION build_layout(events events) RETURNS layout
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    v_layout layout;
BEGIN
    WITH bit_ranges AS MATERIALIZED (
        SELECT *, (sum(length) OVER (ORDER BY length DESC, first_transaction_id ROWS UNBOUNDED PRECEDING))::integer
                  - length + 1 AS start_bit
        FROM (SELECT *, (sum(length) OVER (ROWS UNBOUNDED PRECEDING))::integer - length + 1 AS first_transaction_id
              FROM (SELECT unnest(events.sequence_lengths), unnest(events.sequence_ids)) unnested (length, sequence_id)) sequences
    )
    SELECT (coalesce(sum(length), 0) + 9) & -8, array_agg(start_bit), array_agg(start_bit + length - 1), array_agg(length),
           array_agg(sequence_id), array_agg(first_transaction_id),
           ARRAY(SELECT generate_series(start_bit, start_bit + length - 1)
                 FROM (SELECT * FROM bit_ranges ORDER BY first_transaction_id) sorted),
           ARRAY(SELECT generate_series(unnest(events.sequence_lengths) - 1, 0, -1)),
           sum(length) < cardinality(events.transaction_ids)
    INTO v_layout.bitmap_size, v_layout.start_bits, v_layout.end_bits, v_layout.sequence_lengths, v_layout.sequence_ids,
         v_layout.first_transaction_ids, v_layout.transaction_bits, v_layout.remaining_transaction_counts,
         v_layout.has_multi_item_transactions
    FROM bit_ranges;

    IF events.min_gap_offsets IS NOT NULL OR events.ticks IS NOT NULL THEN
        SELECT array_agg(bit + events.min_gap_offsets[transaction_id]), array_agg(bit + events.max_gap_offsets[transaction_id]),
               array_agg(bit + events.max_span_offsets[transaction_id]), array_agg(bit - events.window_offsets[transaction_id]),
               array_agg(events.ticks[transaction_id])
        INTO v_layout.min_gap_starts, v_layout.max_gap_ends, v_layout.max_span_ends, v_layout.window_starts, v_layout.ticks
        FROM (SELECT generate_series(start_bit, start_bit + length - 1),
                     generate_series(first_transaction_id, first_transaction_id + length - 1)
              FROM unnest(v_layout.start_bits, v_layout.sequence_lengths, v_layout.first_transaction_ids)
                  sequences (start_bit, length, first_transaction_id)) by_bit (bit, transaction_id);
    END IF;
    RETURN v_layout;
END $$;

-- For each item: the bits of its occurrences, and the mean number of transactions that follow an occurrence in its sequence.
CREATE FUNCTION list_item_bits(item_ids integer[], transaction_ids integer[], transaction_bits integer[],
                               remaining_transaction_counts integer[])
RETURNS TABLE (item_id integer, bits integer[], mean_remaining_count float8)
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT item_id, array_agg(transaction_bits[transaction_id]),
           sum(remaining_transaction_counts[transaction_id])::float8 / count(*)
    FROM (SELECT unnest(item_ids), unnest(transaction_ids)) occurrences (item_id, transaction_id) GROUP BY item_id
$$;

-- The sequences that have a set bit in bitmap, or NULL if they occupy more than a quarter of the layout.
-- The language is SQL because PL/pgSQL would copy the arguments.
CREATE FUNCTION project_events(events events, layout layout, bitmap varbit) RETURNS events
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    WITH selected_sequences AS MATERIALIZED (
        SELECT *, first_transaction_id + length - 1 AS last_transaction_id,
               (sum(length) OVER (ROWS UNBOUNDED PRECEDING))::integer - length + 1 - first_transaction_id AS transaction_id_offset
        FROM (SELECT layout.sequence_ids[sequence_index] AS sequence_id, layout.sequence_lengths[sequence_index] AS length,
                     layout.first_transaction_ids[sequence_index] AS first_transaction_id
              FROM (SELECT DISTINCT width_bucket(bit, layout.start_bits)
                    FROM unnest(list_set_bits(bitmap)) bit) sequence_indexes (sequence_index)) sequences
    ), selected_transactions AS NOT MATERIALIZED (
        SELECT generate_series(first_transaction_id, last_transaction_id) AS transaction_id FROM selected_sequences
    )
    SELECT occurrences.*, sequences.*, offsets.*, ticks.*
    FROM (SELECT array_agg(events.item_ids[occurrence_index]),
                 array_agg(events.transaction_ids[occurrence_index] + transaction_id_offset)
          FROM (SELECT generate_series(width_bucket(first_transaction_id - 1, events.transaction_ids) + 1,
                                       width_bucket(last_transaction_id, events.transaction_ids)), transaction_id_offset
                FROM selected_sequences) selected_occurrences (occurrence_index)) occurrences,
         (SELECT array_agg(sequence_id), array_agg(length) FROM selected_sequences) sequences,
         (SELECT array_agg(events.min_gap_offsets[transaction_id]), array_agg(events.max_gap_offsets[transaction_id]),
                 array_agg(events.max_span_offsets[transaction_id]), array_agg(events.window_offsets[transaction_id])
          FROM selected_transactions WHERE events.min_gap_offsets IS NOT NULL) offsets,
         (SELECT array_agg(events.ticks[transaction_id]) FROM selected_transactions WHERE events.ticks IS NOT NULL) ticks
    WHERE (SELECT sum(length) FROM selected_sequences) <= layout.bitmap_size / 4
$$;

-- Filters events to its longest sequences, which contain 1/8 of the transactions.
CREATE FUNCTION select_longest_sequences(events events) RETURNS events
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, sqlmine_internal, pg_temp AS $$
DECLARE
    v_layout layout := build_layout(events);
BEGIN
    RETURN project_events(events, v_layout, (~make_empty_bitmap(v_layout.bitmap_size / 8)) >> 1);
END $$;
