-- Related items for each group. A group has few baskets for most items, so its confidences are shrunk toward the whole source's.

-- Fills pg_temp.sqlmine_source_pairs with the highest ranked pairs of all groups together, then restores the groups' dictionary.
CREATE FUNCTION store_source_pairs(run run, list_length integer) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET client_min_messages = warning AS $$
DECLARE
    c_grouped_run constant run := run;
    c_run_id constant bigint := set_run_id(NULL);
BEGIN
    run.source.group_by := '{}';
    PERFORM count_dictionary(run), apply_item_options(run), count_related_pairs(run, list_length);
    PERFORM create_temporary_table('source_pairs', format($q$AS
        SELECT item, related, confidence, related_support
        FROM (SELECT base.item, related.item AS related, pair_count / base.count::float8 AS confidence,
                     related.count / base.basket_count::float8 AS related_support,
                     row_number() OVER (PARTITION BY p.item_id ORDER BY
                         compute_pair_score(%L, pair_count, base.count, related.count, base.basket_count) DESC,
                         related.sort_rank) AS rank
              FROM %s) pairs
        WHERE rank <= %s$q$, (run.options).rank_by, build_related_pairs_sql(), list_length));
    PERFORM count_dictionary(c_grouped_run), apply_item_options(c_grouped_run), set_run_id(c_run_id);
END $$;

-- The number of baskets that the prior confidence counts as.
CREATE FUNCTION get_prior_weight() RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 100;

-- A query for build_related_items_sql. A list's candidates are its own list_length highest ranked pairs, and those of the whole
-- source among the items that the group sells. A pair's prior is its odds in the whole source, scaled by the related item's
-- relative popularity in the group; or, if the whole source does not list the pair, the related item's support in the group.
CREATE FUNCTION build_borrowed_candidates_sql(options options, list_length integer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT render_sql($q$
        WITH own_pairs AS MATERIALIZED (
            SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY item_id, group_id ORDER BY score DESC, sort_rank) AS rank
                           FROM ({{own_candidates}}) c) ranked WHERE rank <= {{list_length}}
        ), source_pairs AS MATERIALIZED (
            SELECT base.group_id, base.item_id, related.item_id AS related_id,
                   compute_odds(confidence) * (related.count + 20) / (related_support * base.basket_count + 20) AS prior_odds
            FROM pg_temp.sqlmine_source_pairs s
            JOIN pg_temp.sqlmine_listed_items base ON ARRAY[base.item] = ARRAY[s.item]
            JOIN pg_temp.sqlmine_listed_items related
              ON related.group_id = base.group_id AND ARRAY[related.item] = ARRAY[s.related]
        )
        SELECT group_id, item_id, related_id, pair_count, sort_rank,
               compute_pair_score({{rank_by:literal}}, shrunk_count, count, related_count, basket_count)
                   / CASE {{rank_by:literal}} WHEN 'strength' THEN 1 ELSE count END AS score
        FROM (SELECT p.*, related.sort_rank, base.count, related.count AS related_count, base.basket_count,
                     (coalesce(pair_count, least(base.count * prior, max_unlisted_count)) + {{prior_weight}} * prior)
                         * base.count / (base.count + {{prior_weight}}) AS shrunk_count
              FROM (SELECT group_id, item_id, related_id, pair_count, prior_odds,
                           coalesce(max(pair_count) FILTER (WHERE rank = {{list_length}}) OVER (PARTITION BY item_id, group_id),
                                    {{min_count}} - 1) AS max_unlisted_count
                    FROM own_pairs FULL JOIN source_pairs USING (group_id, item_id, related_id)) p
              JOIN pg_temp.sqlmine_listed_items base USING (group_id, item_id)
              JOIN pg_temp.sqlmine_listed_items related ON (related.group_id, related.item_id) = (p.group_id, related_id),
              LATERAL (SELECT coalesce(prior_odds / (1 + prior_odds), related.count / base.basket_count::float8)) priors (prior)
              OFFSET 0) estimates$q$,
        jsonb_build_object('own_candidates', build_own_candidates_sql(options), 'list_length', list_length,
                           'rank_by', options.rank_by, 'min_count', options.min_count, 'prior_weight', get_prior_weight()))
$$;
