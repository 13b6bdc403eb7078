-- A spatial index: points sorted by cell. A block is the set of cells with equal coordinates on the three lookup axes.
CREATE TYPE grid AS (
    points float8[],
    xy point[],                    -- axes 1 and 2 of each point
    zw point[],                    -- axes 3 and 4 of each point
    input_indexes integer[],       -- per point: its index before sorting
    cell_ends integer[],           -- per cell: the index of its last point
    cell_blocks integer[],         -- per cell: its block
    neighbor_ranges integer_list[] -- per block: the first and last cell of each range that may contain a neighbor, nearest first
);
