-- One partition's counts of a candidate group's extensions. sign is 1 to add them to the stored counts, or -1 to subtract them.
CREATE TYPE count_delta AS (sign integer, item_ids integer[], counts integer[]);
