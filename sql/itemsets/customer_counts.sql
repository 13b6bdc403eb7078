-- Finds the customers whose baskets contain an itemset.

-- A query for each candidate's id and the customer keys of its baskets, with one row per partition.
-- seed_sql is the seed of list_itemset_customers; with NULL, a basket with no customer has a NULL key.
CREATE FUNCTION build_itemset_customers_query(source source_description, plan execution_plan, seed_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT build_task_query(plan, render_sql($q$
        WITH batches AS MATERIALIZED (
            SELECT * FROM pg_temp.sqlmine_groups
            JOIN (SELECT group_id, array_agg(id) AS ids, array_agg(prefix::text) AS itemsets
                  FROM pg_temp.sqlmine_candidates GROUP BY group_id) candidates USING (group_id))
        SELECT customers.*
        FROM pg_temp.sqlmine_tid_lists p JOIN batches g ON {{join_condition}},
             LATERAL sqlmine_internal.list_itemset_customers(p.items, p.tid_lists, p.customer_key,
                 {{seed}}, g.items, g.ids, g.itemsets::sqlmine_internal.integer_list[]) customers
        WHERE {{task_filter}} AND p.basket_count > 0$q$,
        jsonb_build_object('seed', seed_sql, 'join_condition', build_group_join_condition(source),
                           'task_filter', build_task_filter(plan, 'p.task_id'))),
        'id integer, customer_keys bigint[]')
$$;

-- Sets the customer_count of the selected itemsets, and deselects those below min_customer_count.
CREATE FUNCTION count_itemset_customers(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
DECLARE
    c_min_customer_count constant bigint := coalesce((run.options).min_customer_count, 0);
BEGIN
    PERFORM load_candidates(run.plan,
                            'SELECT group_id, item_ids, NULL::integer[] FROM pg_temp.sqlmine_itemsets WHERE is_selected');
    UPDATE pg_temp.sqlmine_itemsets i
    SET customer_count = totals.customer_count, is_selected = totals.customer_count >= c_min_customer_count
    FROM (SELECT id, count(DISTINCT key) AS customer_count
          FROM run_query(build_itemset_customers_query(run.source, run.plan, 'NULL')) AS partitions (id integer, keys bigint[]),
               unnest(keys) key
          GROUP BY id) totals
    JOIN pg_temp.sqlmine_candidates c USING (id)
    WHERE (c.group_id, c.prefix) = (i.group_id, i.item_ids);
    PERFORM log_stage('customers', 'counted the customers of the itemsets');
END $$;
