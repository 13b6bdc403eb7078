-- Chooses the mining algorithm, and each group's representation: bitmaps or projected baskets.

CREATE FUNCTION is_small_input(row_count bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN row_count <= 4000000;

CREATE FUNCTION sum_bitmap_bytes() RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(bitmap_bytes), 0) FROM pg_temp.sqlmine_groups WHERE is_dense);
END $$;

CREATE FUNCTION can_store_bitmaps_in_one_process() RETURNS boolean
LANGUAGE sql STABLE AS 'SELECT sum_bitmap_bytes() < 64000000';

CREATE FUNCTION select_algorithm(options options, row_count bigint, local_threshold bigint, bitmap_bytes numeric,
                                 OUT algorithm text, OUT reason text)
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF options.algorithm <> 'auto' THEN
        algorithm := options.algorithm;
        reason := 'set by the algorithm option';
    ELSIF is_pruned_search(options) THEN
        algorithm := 'data_distribution';
        reason := format('only a search over all baskets can prune to the %s itemsets', options.keep);
    ELSIF is_small_input(row_count) AND bitmap_bytes <= 16000000 THEN
        algorithm := 'data_distribution';
        reason := 'sending each task the baskets of its prefix classes is cheap, and no itemset is counted twice';
    ELSIF local_threshold >= 20 THEN
        algorithm := 'partition';
        reason := format('the baskets are costly to move, and a partition''s threshold of %s baskets gives few false candidates',
                         local_threshold);
    ELSE
        algorithm := 'data_distribution';
        reason := format('a partition''s threshold of %s baskets would give many false candidates', local_threshold);
    END IF;
END $$;

-- Switches a group to projection if bitmaps are too slow for the algorithm, or exceed its memory limit. Apriori tests every pair,
-- and a pruned search also tests less frequent items, so the prefilter saves them too little. Returns whether any group changed.
CREATE FUNCTION choose_representations(options options, algorithm text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    c_max_bitmap_bytes constant bigint := 64 * 1024 * 1024;
    v_group_ids integer[];
BEGIN
    v_group_ids := ARRAY(
        SELECT group_id FROM pg_temp.sqlmine_groups
        WHERE is_dense AND (needs_prefilter AND (algorithm = 'apriori' OR is_pruned_search(options))
                            OR bitmap_bytes / CASE algorithm WHEN 'data_distribution' THEN 1 ELSE partition_count END
                               > c_max_bitmap_bytes));
    PERFORM set_representation(false, v_group_ids), log_plan(jsonb_build_object('counting', get_counting_method()));
    RETURN v_group_ids <> '{}';
END $$;

CREATE FUNCTION get_counting_method() RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT CASE WHEN bool_and(is_dense) THEN 'bitmaps' WHEN bool_or(is_dense) THEN 'both' ELSE 'projection' END
            FROM pg_temp.sqlmine_groups);
END $$;

CREATE FUNCTION plan_algorithm(options options, plan execution_plan) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    v_choice record := select_algorithm(
        options, plan.row_count, (SELECT min(min_count / partition_count) FROM pg_temp.sqlmine_groups), sum_bitmap_bytes());
BEGIN
    PERFORM update_run_log(jsonb_build_object(
        'algorithm', v_choice.algorithm, 'reason', v_choice.reason, 'levels', '[]'::jsonb,
        'plan', jsonb_build_object('fell_back_from', NULL, 'min_count', (SELECT min(min_count) FROM pg_temp.sqlmine_groups),
                                   'pgvector', has_pgvector())));
    PERFORM choose_representations(options, v_choice.algorithm);
    RETURN v_choice.algorithm;
END $$;
