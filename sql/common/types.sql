-- Composite types that are passed between stages. No stored table uses one.
-- A function that reads their fields must have a string body: with a RETURN body, Citus creates the dependencies in the wrong
-- order, and adding a worker fails.

CREATE TYPE source_column AS (
    name text,
    type regtype,
    type_sql text,           -- without a type modifier (length or precision), which unnest and array_agg would drop
    declared_collation text,      -- the column's declared collation as a COLLATE clause, or ''
    fast_collation text,     -- a cheaper COLLATE clause with the same equality, or ''
    is_array boolean,        -- if true, type and type_sql describe the element type
    number_type text         -- the original type of numbers that are read as text
);

CREATE TYPE time_constraints AS (min_gap numeric, max_gap numeric, window_size numeric, max_span numeric,
                                 is_contiguous boolean);

-- An array of arrays cannot be jagged, but an array of this type can.
CREATE TYPE float_list AS (numbers float8[]);
