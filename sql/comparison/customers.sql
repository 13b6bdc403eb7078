-- Makes the customer the unit of compare's test, because one customer's baskets are not independent.

-- Defaults the customer option to a column of both datasets whose name is a usual one for a customer id, and says so.
CREATE FUNCTION choose_customer_column(options options, source source_description, other_relation regclass) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_nouns constant text[] := '{customer, cust, household, member, shopper, client, buyer, user, account}'::text[];
    v_column text := options.customer;
BEGIN
    IF v_column IS NOT NULL THEN
        RETURN v_column;
    END IF;
    SELECT name INTO v_column
    FROM unnest(get_column_names(source.relation)) name,
         array_position(c_nouns, substring(lower(name COLLATE "C") FROM '^([a-z]+?)[ _-]?(?:id|key|number|no|code)?$')) noun_index
    WHERE noun_index IS NOT NULL AND name <> (source.item).name
      AND name NOT IN (SELECT c.name FROM unnest(source.group_by) c)
      AND name = ANY (get_column_names(coalesce(other_relation, source.relation)))
    ORDER BY noun_index, length(name) DESC LIMIT 1;
    PERFORM emit_warning(coalesce(
        'customer defaults to the column "' || v_column || '", so each customer is one unit of the test',
        'no customer column was found, so the test takes baskets as independent; if customers return, set customer'));
    RETURN v_column;
END $$;

-- Fills pg_temp.sqlmine_design_effects (item_ids, design_effect) for the itemsets that could be within max_q_value.
-- A design effect is the variance of the difference in support when baskets are clustered by customer, over its variance when
-- they are independent (Rao and Scott, 1992). Both use the pooled support. A customer may be in both datasets.
CREATE FUNCTION store_design_effects(run run) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET enable_mergejoin = off AS $$
BEGIN
    PERFORM create_temporary_table('tested_itemsets', format($q$AS
        SELECT *, (count_a + count_b)::float8 / (basket_count_a + basket_count_b) AS pooled_support
        FROM (%s) itemset_counts
        WHERE compute_two_sided_p_value(count_a, basket_count_a, count_b, basket_count_b) <= %s$q$,
        build_paired_counts_sql(), (run.options).max_q_value));
    PERFORM load_candidates(run.plan, $q$
        SELECT group_id, item_ids, NULL::integer[]
        FROM pg_temp.sqlmine_groups, (SELECT item_ids FROM pg_temp.sqlmine_tested_itemsets UNION ALL SELECT '{}') itemsets$q$);
    -- A customer's contribution is what their baskets add to the difference in support. That of the empty itemset, times the
    -- pooled support, is the contribution that the null hypothesis expects.
    PERFORM create_temporary_table('design_effects', render_sql($q$AS
        WITH contributions AS MATERIALIZED (
            SELECT itemset_id, customer_key, sum(weight) AS contribution
            FROM (SELECT itemset_id, weight, unnest(customer_keys) AS customer_key
                  FROM run_query({{task_query:literal}}) AS partitions (id integer, customer_keys bigint[])
                  JOIN (SELECT id, min(id) OVER (PARTITION BY prefix) AS itemset_id,
                               CASE g1 WHEN 1 THEN 1 ELSE -1 END / basket_count::float8 AS weight
                        FROM pg_temp.sqlmine_candidates JOIN pg_temp.sqlmine_groups USING (group_id)) candidates USING (id)
                 ) baskets
            GROUP BY itemset_id, customer_key
        ), customers AS MATERIALIZED (
            SELECT customer_key, contribution AS total FROM contributions
            WHERE itemset_id = (SELECT min(id) FROM pg_temp.sqlmine_candidates WHERE prefix = '{}')
        )
        SELECT item_ids, greatest(1,
                   (squares - 2 * p * products + p ^ 2 * (SELECT sum(total ^ 2) FROM customers))
                   / nullif((count_a * (1 - 2 * p) / basket_count_a + p ^ 2) / basket_count_a
                            + (count_b * (1 - 2 * p) / basket_count_b + p ^ 2) / basket_count_b, 0)) AS design_effect
        FROM (SELECT itemset_id, sum(contribution ^ 2) AS squares, sum(contribution * total) AS products
              FROM contributions JOIN customers USING (customer_key) GROUP BY itemset_id) sums
        JOIN pg_temp.sqlmine_candidates c ON c.id = itemset_id
        JOIN (SELECT *, pooled_support AS p FROM pg_temp.sqlmine_tested_itemsets) t ON t.item_ids = c.prefix$q$,
        jsonb_build_object(
            'task_query', build_itemset_customers_query(run.source, run.plan, 'p.partition_id * 2 + g.group_id'))));
END $$;
