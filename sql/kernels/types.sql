-- Argument types of the itemset kernels.

-- A multidimensional array cannot be jagged, but an array of a domain can. array_agg resolves the domain to its base type, so
-- lists that it aggregates are wrapped in the row type tid_list.
CREATE DOMAIN integer_list AS integer[];

CREATE TYPE tid_list AS (tids integer[]);

-- Complete baskets of one group. Item ids start at 1, in ascending order of count. Only one representation is set.
CREATE TYPE partition AS (
    bitmaps varbit[],                    -- dense: for each item id, one bit per basket; NULL for a rare item
    tid_lists integer_list[],            -- dense: for each rare item id, the indexes of its set bits
    basket_count integer,                -- dense: the bitmap length for tid_lists
    baskets integer_list[]               -- sparse: for each basket, its item ids in ascending order
);

-- Candidates that differ only in their last item id. NULL extensions means every greater item id.
CREATE TYPE candidate_group AS (id integer, prefix integer[], extensions integer[]);

CREATE TYPE candidates AS (
    candidate_groups candidate_group[],  -- sorted by prefix
    min_count bigint                     -- lower counts are not returned
);

-- A search tree node whose children are pending. perfect_extensions are the items that are in every basket of prefix.
CREATE TYPE stack_frame AS (prefix integer[], children integer[], perfect_extensions integer[]);

CREATE TYPE search_parameters AS (
    min_count bigint,
    max_size integer,
    max_pattern_count bigint,            -- the search aborts when it exceeds this number of itemsets
    prefix_item_ids integer[],           -- the first item id of each prefix class to search, in ascending order
    keep text,                           -- the option keep: all, closed or maximal
    ancestor_pairs integer_list[]        -- for each item id, the greater item ids that must not be in an itemset with it
);

-- The null hypothesis for one group's rules. Each weight is the number of baskets, or of items, in a bin.
CREATE TYPE null_model AS (
    basket_count float8,
    item_count float8,
    group_count float8,
    sizes float8[],                      -- the mean of each bin of non-empty baskets
    size_weights float8[],
    item_counts float8[],                -- the mean of each bin of the items that sizes count
    item_weights float8[],
    exposures float8[]                   -- fitted, for each of sizes
);
