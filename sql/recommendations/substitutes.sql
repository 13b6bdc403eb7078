-- Substitutes: two items that the same customers buy, but in fewer common baskets than those customers' own rates predict.
--
-- A customer with n baskets, of which a contain one item and b the other, is expected to have a * b / n with both. The test also
-- requires a shortfall with each basket weighted by its number of other items, so that an item that is bought alone, such as
-- fuel, is not a substitute for every other. A basket of one item has a small weight, in case all baskets are such.

-- For one partition: each customer's items, with their count and size-weighted count, both divided by the root of their total.
CREATE FUNCTION list_customer_rates(items anyarray, tid_lists tid_list[], customer_keys bigint[], dictionary anyarray)
RETURNS TABLE (customer_key bigint, item_id integer, rate float8, weighted_rate float8)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_nestloop = off SET enable_mergejoin = off AS $$
    WITH baskets AS MATERIALIZED (
        SELECT tid, key, coalesce(size - 0.999::float8, 0) AS size
        FROM (SELECT generate_subscripts(customer_keys, 1) - 1, unnest(customer_keys)) keys (tid, key)
        LEFT JOIN (SELECT tid, count(*) AS size FROM (SELECT unnest(t.tids) FROM unnest(tid_lists) t) occurrences (tid)
                   GROUP BY tid) sizes USING (tid)
    )
    SELECT key, item_id, count / sqrt(basket_count), weighted_count / sqrt(squared_sizes)
    FROM (SELECT key, item_id, count(*), sum(size) AS weighted_count
          FROM (SELECT ordinality::integer, unnest(tids)
                FROM unnest(select_frequent_tid_lists(items, tid_lists, dictionary)) WITH ORDINALITY) occurrences (item_id, tid)
          JOIN baskets USING (tid) GROUP BY key, item_id) purchases
    JOIN (SELECT key, count(*) AS basket_count, sum(size ^ 2) AS squared_sizes FROM baskets GROUP BY key) totals USING (key)
$$;

CREATE FUNCTION store_customer_rates(run run) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c_columns constant text :=
        'task_id integer, customer_key bigint, item_ids integer[], rates float8[], weighted_rates float8[]';
BEGIN
    PERFORM create_task_table(run.plan, 'customer_rates', c_columns);
    PERFORM fill_task_table(run.plan, 'customer_rates', c_columns, format($q$
        SELECT p.task_id, rates.customer_key, array_agg(item_id), array_agg(rate), array_agg(weighted_rate)
        FROM pg_temp.sqlmine_tid_lists p, %s,
             LATERAL sqlmine_internal.list_customer_rates(p.items, p.tid_lists, p.customer_key, g.items) rates
        WHERE %s AND p.basket_count > 0 GROUP BY p.task_id, rates.customer_key$q$,
        broadcast_dictionaries(run.source, run.plan, 'item_count > 1'), build_task_filter(run.plan, 'p.task_id')));
END $$;

-- A query for (item_text, within). The column is in the source, or else in label_source.
CREATE FUNCTION build_within_sql(options options, source source_description) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c_is_in_source constant boolean := options.label_source IS NULL OR options.within = ANY (get_column_names(source.relation));
    c_relation constant regclass := CASE WHEN c_is_in_source THEN source.relation ELSE options.label_source END;
BEGIN
    PERFORM require_option(options.taxonomy IS NULL AND NOT (source.item).is_array, 'within', options.within,
                           'omitted with taxonomy, and when item is an array column');
    RETURN format('SELECT %I::text COLLATE "C" AS item_text, min(%I::text COLLATE "C") AS within FROM %s GROUP BY 1',
                  CASE WHEN c_is_in_source THEN options.item ELSE coalesce(options.label_key, options.item) END,
                  (find_column(c_relation, options.within)).name, c_relation);
END $$;

-- Fills pg_temp.sqlmine_substitute_items. By the Cauchy-Schwarz inequality, a pair's expected count is at most the product of its
-- items' norms. So the items are ranked by descending norm, and each is paired only with the ranks up to its last_partner_rank.
CREATE FUNCTION store_substitute_items(run run, min_expected_count float8) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    PERFORM create_work_table(run.plan, 'substitute_items',
        'item_id integer, customer_count bigint, within_id bigint, rank integer, last_partner_rank integer');
    EXECUTE format($q$
        INSERT INTO pg_temp.sqlmine_substitute_items
        WITH items AS (
            SELECT *, (row_number() OVER (ORDER BY norm DESC, item_id))::integer AS rank
            FROM run_query('SELECT item_id, count(*), sqrt(sum(rate * rate)) FROM (SELECT unnest(item_ids), unnest(rates) '
                           'FROM pg_temp.sqlmine_customer_rates) rates (item_id, rate) GROUP BY item_id')
                AS totals (item_id integer, customer_count bigint, norm float8)
        )
        SELECT item_id, customer_count, dense_rank() OVER (ORDER BY within), rank,
               least(rank - 1, width_bucket(-$1 / norm, (SELECT array_agg(-norm ORDER BY rank) FROM items)))
        FROM items JOIN (SELECT item_id, %s WHERE item_id > 0) listed USING (item_id)
        WHERE norm * (SELECT max(norm) FROM items) >= $1$q$,
        CASE WHEN (run.options).within IS NULL THEN '0 AS within FROM pg_temp.sqlmine_listed_items' ELSE format(
            'within FROM pg_temp.sqlmine_listed_items JOIN %s ON item_text = item::text COLLATE "C" AND within IS NOT NULL',
            read_as_caller(build_within_sql(run.options, run.source), 'item_text text, within text')) END)
    USING min_expected_count;
    EXECUTE format('ANALYZE %s', get_work_table('substitute_items'));
END $$;

-- For one task's customers: the sums of the pairs that store_substitute_items allows. The arrays are parallel.
CREATE FUNCTION sum_expected_pairs(customer_keys bigint[], within_ids bigint[], ranks integer[], last_partner_ranks integer[],
                                   rates float8[], weighted_rates float8[])
RETURNS TABLE (rank integer, partner_rank integer, customer_count bigint, expected_count float8, weighted_count float8)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, sqlmine_internal, pg_temp SET jit = off SET enable_nestloop = off SET enable_mergejoin = off AS $$
    WITH purchases AS MATERIALIZED (
        SELECT * FROM unnest(customer_keys, within_ids, ranks, last_partner_ranks, rates, weighted_rates)
            purchases (customer_key, within_id, rank, last_partner_rank, rate, weighted_rate)
        ORDER BY customer_key, within_id, rank
    )
    SELECT rank, partner_rank, count(*), sum(rate * partner_rate), sum(weighted_rate * partner_weighted_rate)
    FROM (SELECT rank, rate, weighted_rate, unnest(partner_ranks[: partner_count]) AS partner_rank,
                 unnest(partner_rates[: partner_count]) AS partner_rate,
                 unnest(partner_weighted_rates[: partner_count]) AS partner_weighted_rate
          FROM (SELECT *, width_bucket(last_partner_rank, partner_ranks) AS partner_count FROM purchases
                JOIN (SELECT customer_key, within_id, array_agg(rank) AS partner_ranks, array_agg(rate) AS partner_rates,
                             array_agg(weighted_rate) AS partner_weighted_rates
                      FROM purchases GROUP BY customer_key, within_id) partners USING (customer_key, within_id)
                WHERE last_partner_rank > 0 OFFSET 0) lists) pairs
    GROUP BY rank, partner_rank
$$;

-- Fills pg_temp.sqlmine_substitute_candidates with the pairs that have enough expected baskets for a significant shortfall, and
-- more common customers than chance.
CREATE FUNCTION store_substitute_candidates(plan execution_plan, min_expected_count float8) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    c_columns constant text :=
        'rank integer, partner_rank integer, customer_count bigint, expected_count float8, weighted_count float8';
BEGIN
    PERFORM create_temporary_table('substitute_candidates', render_sql($q$AS
        SELECT least(a.item_id, b.item_id) AS first_id, greatest(a.item_id, b.item_id) AS second_id, pairs.customer_count,
               expected_count, least(expected_count, weighted_count) AS tested_count
        FROM (SELECT rank, partner_rank, sum(customer_count)::bigint AS customer_count, sum(expected_count) AS expected_count,
                     sum(weighted_count) AS weighted_count
              FROM run_query({{task_query:literal}}) AS sums ({{columns}}) GROUP BY rank, partner_rank
              HAVING least(sum(expected_count), sum(weighted_count)) >= {{min_expected_count}}) pairs
        JOIN pg_temp.sqlmine_substitute_items a USING (rank) JOIN pg_temp.sqlmine_substitute_items b ON b.rank = partner_rank,
        run_query('SELECT count(*) FROM pg_temp.sqlmine_customer_rates') AS customers (total_count bigint)
        WHERE compute_fisher_p_value(pairs.customer_count, a.customer_count, b.customer_count, total_count) <= 0.05$q$,
        jsonb_build_object('columns', c_columns, 'min_expected_count', min_expected_count,
                           'task_query', build_task_query(plan, format($q$
            WITH items AS MATERIALIZED (TABLE pg_temp.sqlmine_substitute_items)
            SELECT sums.*
            FROM (SELECT array_agg(customer_key), array_agg(within_id), array_agg(rank), array_agg(last_partner_rank),
                         array_agg(rate), array_agg(weighted_rate)
                  FROM (SELECT task_id, customer_key, unnest(item_ids) AS item_id, unnest(rates) AS rate,
                               unnest(weighted_rates) AS weighted_rate
                        FROM pg_temp.sqlmine_customer_rates WHERE %s) rates
                  JOIN items USING (item_id) GROUP BY task_id, abs(customer_key %% %s)) batches (a1, a2, a3, a4, a5, a6),
                 LATERAL sqlmine_internal.sum_expected_pairs(a1, a2, a3, a4, a5, a6) sums$q$,
            build_task_filter(plan, 'task_id'), plan.partition_count / cardinality(plan.task_ids)), c_columns))));
END $$;

-- The strength of a shortfall is its Poisson log-likelihood ratio, and exp(-strength) bounds its p-value.
CREATE FUNCTION build_substitutes_sql(run run, min_strength float8) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM load_candidates(
        run.plan, 'SELECT 0, ARRAY[first_id], array_agg(second_id) FROM pg_temp.sqlmine_substitute_candidates GROUP BY 2');
    PERFORM create_temporary_table('pair_counts', format(
        'AS SELECT item_ids[1] AS first_id, item_ids[2] AS second_id, count FROM sum_candidate_counts(%L, false)', run.plan));
    RETURN render_sql($q$
        SELECT item, substitute, rank, customer_count, count, expected_count {{label_columns}}
        FROM (SELECT a.item, b.item AS substitute, pairs.*, a.label AS item_label, b.label AS substitute_label,
                     (row_number() OVER (PARTITION BY a.item_id ORDER BY strength::real DESC, b.sort_rank))::integer AS rank
              FROM (SELECT *, tested_count - count + count * ln(greatest(count, 1) / tested_count) AS strength
                    FROM (SELECT c.*, coalesce(count, 0) AS count FROM pg_temp.sqlmine_substitute_candidates c
                          LEFT JOIN pg_temp.sqlmine_pair_counts USING (first_id, second_id)) counted
                    WHERE count <= 0.8 * tested_count) pairs
              CROSS JOIN LATERAL (VALUES (first_id, second_id), (second_id, first_id)) directions (item_id, substitute_id)
              JOIN pg_temp.sqlmine_listed_items a USING (item_id)
              JOIN pg_temp.sqlmine_listed_items b ON b.item_id = substitute_id
              WHERE strength >= {{min_strength}}) ranked
        WHERE rank <= {{per_item}} ORDER BY strength DESC, item$q$, jsonb_build_object(
        'min_strength', min_strength, 'per_item', (run.options).per_item,
        'label_columns', CASE WHEN has_labels(run.source) THEN ', item_label, substitute_label' END));
END $$;
