-- The work table of encoded frequent itemsets.

-- Logs the number of itemsets of each size, for a search that is not level-wise.
CREATE FUNCTION log_itemset_levels(from_size integer DEFAULT 1) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM log_level(size, NULL, count, NULL)
    FROM (SELECT cardinality(item_ids) AS size, count(*) FROM pg_temp.sqlmine_frequent_itemsets GROUP BY 1) levels
    WHERE size >= from_size ORDER BY size;
END $$;

-- Resets the table to the dictionary's frequent items, which are the itemsets of size 1. Returns their number.
-- A row has perfect_extensions only until it is expanded, and a status other than 'counted' only during a search.
CREATE FUNCTION reset_frequent_itemsets() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    v_row_count bigint;
BEGIN
    IF get_work_table('frequent_itemsets') IS NULL THEN
        PERFORM create_temporary_table('frequent_itemsets',
            $q$(group_id integer, item_ids integer[], count bigint, perfect_extensions integer[],
                status "char" DEFAULT 'counted')$q$);
    ELSE
        TRUNCATE pg_temp.sqlmine_frequent_itemsets;
    END IF;
    INSERT INTO pg_temp.sqlmine_frequent_itemsets
    SELECT * FROM (SELECT group_id, ARRAY[generate_subscripts(item_counts, 1)], unnest(item_counts) AS count
                   FROM pg_temp.sqlmine_groups) items
    WHERE count IS NOT NULL;
    GET DIAGNOSTICS v_row_count = ROW_COUNT;
    RETURN v_row_count;
END $$;

-- For callers that count itemsets themselves: resets the table, and adds the query's rows of (group_id, item_ids, count).
CREATE FUNCTION load_frequent_itemsets(query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM reset_frequent_itemsets();
    EXECUTE 'INSERT INTO pg_temp.sqlmine_frequent_itemsets ' || query;
END $$;
