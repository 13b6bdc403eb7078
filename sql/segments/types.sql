-- A case is one source row with a target, or the part of its weight on one side of the holdout split.
--
-- An attribute's value is stored as a bin. Bin 0 is NULL. The bins of a categorical attribute are its frequent values from 1,
-- and 1023 for all others. Bin k of an ordered attribute has the values from cut k - 1 to below cut k.
-- A condition code has 12 bits: k means bin = k, 1024 + k means bin < k, and 2048 + k means bin >= k.

CREATE TYPE segment_source AS (
    plan execution_plan,
    classes text[],       -- NULL if the target is a number or a boolean, and target_value is not set
    is_binary boolean,    -- if true, every target is 0 or 1
    center float8,        -- the target's mean, which is subtracted before squaring to preserve precision
    row_count bigint,
    is_weighted boolean,
    chunk_case_count float8  -- the search cases in a row of segment_cases
);

-- Determines the four sums that a cube stores for each cell, and their quality.
--   level: weight, weighted deviation from the baseline
--   sum:   sum and sum of squares in the first group, then the same in the second
--   mean:  weight and sum in the first group, then the same in the second
CREATE TYPE segment_objective AS (
    kind text,
    target_sql text,
    direction integer,    -- 1 for high and -1 for low
    baseline float8,      -- level: the mean; sum: the second group's share of the sum; mean: the change in the mean
    min_count float8
);

-- Each cube extends its parent by one attribute. attribute_ids[n] is that attribute for cube n, and the children of cube n have
-- the ids from first_child_ids[n + 1] to last_child_ids[n + 1]. Cube 0 has no attribute.
CREATE TYPE cube_tree AS (attribute_ids integer[], first_child_ids integer[], last_child_ids integer[]);

CREATE TYPE segment_condition AS (attribute_id integer, code integer);

-- A set of cases. The second group is empty in find_segments. Squares are those of the deviations from a center.
CREATE TYPE segment_sums AS (weight_a float8, sum_a float8, squares_a float8, weight_b float8, sum_b float8, squares_b float8);
