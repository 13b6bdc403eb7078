-- A row of bundles.
CREATE TYPE bundle AS (
    rank integer, name text, family text[], family_names text[], antecedent text[], consequent text[], count bigint,
    confidence float8, lift float8, strength float8, revenue numeric, customers bigint, group_values text[]
);

-- A row of evaluate.
CREATE TYPE evaluation AS (
    method text, trials bigint, hit_rate float8, coverage float8, items_suggested bigint, novel_hit_rate float8,
    basket_hit_rate float8
);
