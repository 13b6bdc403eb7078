-- The composite types that describe a run.

-- The caller's options, after defaults and validation.
CREATE TYPE options AS (
    routine text,
    is_refresh boolean,      -- if true, the other fields describe the run that is refreshed
    has_default_confidence boolean,
    source regclass,
    output text,
    replace boolean,
    basket text,
    item text,
    label text,
    label_source regclass,
    label_key text,
    group_by text,
    min_support numeric,
    min_count bigint,
    group_min_count bigint,  -- the default of min_count under group_by
    top_k integer,
    min_size integer,
    max_size integer,
    max_basket_size integer,
    must_contain text[],
    exclude text[],
    keep text,
    max_results bigint,
    algorithm text,
    partitions integer,
    min_confidence numeric,
    min_lift numeric,
    max_consequent integer,
    antecedent_in text[],
    consequent_in text[],
    non_redundant boolean,
    max_p_value numeric,
    correction text,
    per_item integer,
    rank_by text,
    fallback boolean,
    min_baskets bigint,
    value text,
    customer text,
    min_customers bigint,
    min_value numeric,
    min_customer_count bigint,
    within text,
    group_values text[],
    holdout_fraction numeric,
    antecedent text[],
    consequent text[],
    model regclass,
    per_basket integer,
    groups text[],
    other_source regclass,
    runs text[],
    max_q_value numeric,
    max_item_support numeric,
    taxonomy regclass,
    taxonomy_level integer,
    across boolean,
    across_level integer,
    levels text,
    period text,
    max_lift numeric,
    id text,
    attributes text,
    bins integer,
    method text,
    cuts jsonb,
    bins_from regclass,
    join_with regclass[],
    target text,
    target_value text,
    direction text,
    weight text,
    aggregate text,
    sequence text,
    ordered_by text,
    min_gap text,
    max_gap text,
    window_size text,
    max_span text,
    session_gap text,
    contiguous boolean,
    starts_with text[],
    ends_with text[],
    steps text[],
    pattern jsonb,
    features text,
    eps float8,
    min_points integer,
    metric text,
    site text,
    global_eps float8
);

-- The runtime's description of a public routine. commands/<routine>.sql returns it from describe_<routine>().
CREATE TYPE routine_descriptor AS (
    default_options jsonb,
    required_options text[],
    result_kinds text[]      -- the tables that it always writes. NULL for a routine that writes none, and is not logged.
);

-- The source's relation and columns, as the options name them.
CREATE TYPE source_description AS (
    relation regclass,
    basket source_column[],          -- for sequences, the sequence id columns
    item source_column,
    label source_column,
    label_query text,                -- replaces label if the labels are in another table; returns (item_text, label)
    group_by source_column[],
    customer_key_sql text,           -- a bigint expression whose minimum in each basket is stored with the tid lists
    line_value_sql text,             -- a numeric expression that is stored for each row
    hashed_column_count integer,     -- if set, only this many leading basket columns determine a basket's partition
    event_time source_column,
    constraints time_constraints,    -- NULL if there are none
    session_gap numeric,
    point_id source_column,
    features source_column[],
    keeps_basket_ids boolean,        -- if true, the tid lists have an array of ids for each basket column
    period_fragment_count integer    -- the number of fragments that a period's baskets are divided into
);

CREATE TYPE execution_plan AS (
    on_citus boolean,
    colocation_table text,       -- the first task table; the others are co-located with it
    task_ids integer[],          -- the value of the task_id column for each process or shard
    is_parallel boolean,
    row_count bigint,            -- an estimate, until the source has been read
    partition_count integer,
    has_stored_partitions boolean,  -- if true, the tid lists are a view of the stored form
    iteration_timeout numeric    -- in seconds, for the search for a threshold that is within max_results
);

CREATE TYPE output_target AS (
    schema_name text,
    name text,
    caller_schemas text[],
    run_uuid uuid,             -- identifies the run in its tables' metadata, also after a restore
    mining_metadata jsonb,     -- for derive_rules: the metadata of the stored itemsets
    extra_metadata jsonb       -- routine-specific keys for the metadata of its tables
);

-- A routine takes the whole run only if it needs three of these fields, or assigns one. It changes only its local copy.
CREATE TYPE run AS (options options, source source_description, plan execution_plan, output output_target);
