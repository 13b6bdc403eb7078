-- The arguments, state and output of the sequence kernel.

-- Complete sequences, restricted to frequent items. Transactions are numbered from 1, in order of sequence and time.
-- The offsets count transactions, and are NULL without time constraints.
CREATE TYPE events AS (
    -- Per item occurrence, in order of transaction:
    item_ids integer[],
    transaction_ids integer[],
    -- Per sequence:
    sequence_ids integer[],        -- unique only within the source partition
    sequence_lengths integer[],    -- in transactions
    -- Per transaction:
    min_gap_offsets integer[],     -- forward to the first transaction beyond min_gap
    max_gap_offsets integer[],     -- forward to the last transaction within max_gap
    max_span_offsets integer[],    -- forward to the last transaction within max_span
    window_offsets integer[],      -- backward to the first transaction within window_size
    ticks float8[]                 -- the time, or another value that the caller needs for a match
);

-- Maps the transactions of an events value to bits, which are numbered from 1. A sequence occupies consecutive bits.
CREATE TYPE layout AS (
    bitmap_size integer,
    -- Per sequence, in descending order of length:
    start_bits integer[],
    end_bits integer[],
    sequence_lengths integer[],
    sequence_ids integer[],
    first_transaction_ids integer[],
    -- Per transaction:
    transaction_bits integer[],
    remaining_transaction_counts integer[],  -- the number of later transactions in its sequence
    has_multi_item_transactions boolean,     -- a single flag for all transactions
    -- Per bit, the bits that the offsets in events point to:
    min_gap_starts integer[],
    max_gap_ends integer[],
    max_span_ends integer[],
    window_starts integer[],
    ticks float8[]
);

-- A pattern's matches under time constraints, in ascending order of element_starts. Every value is a bit number.
CREATE TYPE matches AS (
    -- The pattern's last element:
    element_starts integer[],
    element_ends integer[],
    max_element_ends integer[],
    -- The whole pattern:
    max_pattern_ends integer[],
    -- The next element:
    min_next_starts integer[],
    max_next_ends integer[],
    max_next_starts integer[]
);

-- What the kernel reports about a candidate, beside its count.
CREATE TYPE match_details AS (
    occurrence_count integer,      -- under constraints: its number of matches
    followed_count integer,        -- under constraints: the matches of its antecedent that its last element follows
    ticks float8[]                 -- for each sequence: the gap before its last element, or the start of each element
);

-- The subset of a sequence search that one kernel call performs.
CREATE TYPE search_task AS (
    slice_count integer,           -- the prefix classes are divided into this many slices
    slice_index integer,
    resume_trie jsonb,             -- maps each pattern that was already returned to its extensions that remain to be searched
    caller_pattern_count bigint,   -- the patterns that the delegating call has counted; NULL in a top-level call
    deadline timestamptz
);

-- A row of the sequence kernel, with its merged partition.
CREATE TYPE pattern_row AS (
    merged_partition_id integer,
    pattern integer[],
    count integer,
    max_uncounted_support integer,  -- the highest count that a pattern below the merged partition's threshold can have
    representative integer[],
    descendant_count bigint,
    status "char",
    occurrence_count integer,
    followed_count integer,
    ticks float8[]
);
