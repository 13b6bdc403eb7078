-- Warnings about basket sizes and group sizes.

CREATE FUNCTION warn_about_large_baskets(options options) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_basket_count bigint;
    v_pair_count numeric;
    v_largest record;
BEGIN
    -- Baskets are hash-partitioned, so the first four partitions are a representative sample.
    SELECT sum(basket_count), sum(pair_count) INTO v_basket_count, v_pair_count
    FROM pg_temp.sqlmine_tid_lists WHERE partition_id < 4;
    IF options.max_basket_size IS NOT NULL OR coalesce(v_pair_count, 0) < 100000 THEN
        RETURN;
    END IF;
    SELECT count(*) AS basket_count, min(size) AS min_size, sum(size::numeric * (size - 1) / 2) AS pair_count INTO v_largest
    FROM (SELECT size
          FROM run_query('SELECT size_counts FROM pg_temp.sqlmine_tid_lists WHERE partition_id < 4')
                   AS partitions (size_counts jsonb),
               LATERAL (SELECT key::integer, generate_series(1, value::integer)
                        FROM jsonb_each(size_counts) WHERE key::integer >= 50) large_baskets (size)
          ORDER BY size DESC LIMIT greatest(1, v_basket_count * 3 / 100)) largest_baskets;
    IF v_largest.pair_count > v_pair_count / 2 THEN
        PERFORM emit_warning(format(
            '%s%% of the baskets, those with %s items or more, contain %s%% of the item pairs; '
            'max_basket_size => %s would exclude them',
            compute_fraction(v_largest.basket_count * 100, v_basket_count), v_largest.min_size,
            round(v_largest.pair_count * 100 / v_pair_count), v_largest.min_size - 1));
    END IF;
END $$;

CREATE FUNCTION warn_about_small_groups(options options, source source_description) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    v_group_names text[];
BEGIN
    EXECUTE format($q$SELECT ARRAY(SELECT concat_ws(' ', %s) FROM pg_temp.sqlmine_groups
                                   WHERE min_count = $1 AND ceil(coalesce($2, 0) * basket_count) < $1 ORDER BY 1)$q$,
                   render_columns(source.group_by, 'coalesce(g{{index}}::text, ''NULL'')', ', '))
    INTO v_group_names USING options.group_min_count, options.min_support;
    IF v_group_names <> '{}' THEN
        PERFORM emit_warning(format('min_count defaults to %s with group_by, and is the effective threshold for %s',
                                    options.group_min_count, format_name_list(v_group_names, 40)));
    END IF;
END $$;
