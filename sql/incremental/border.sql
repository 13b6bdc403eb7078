-- Maintains the counts of the frequent itemsets and of their negative border: the infrequent itemsets whose proper subsets are
-- all frequent (Thomas, Bodagala, Alsabti and Ranka, 1997). No itemset beyond the border can become frequent unless an itemset in
-- the border is promoted, that is, becomes frequent.
-- The dictionary is append-only. infrequent_item_ids lists its items that are no longer frequent.

-- The other runs search for their threshold, or skip some subsets. They mine the stored partitions again.
CREATE FUNCTION uses_negative_border(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT options.period IS NOT NULL AND options.keep = 'all' AND get_required_items(options) IS NULL
           AND has_fixed_threshold(options)
$$;

CREATE FUNCTION clear_border() RETURNS void
LANGUAGE sql AS $$
    DELETE FROM pg_temp.sqlmine_state_border WHERE true;
    UPDATE pg_temp.sqlmine_state_refresh SET dictionary = NULL WHERE true;
$$;

-- Has the same result and return value as find_itemsets.
CREATE FUNCTION find_itemsets_by_border(run run, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM create_temporary_table('border_itemsets', '(item_ids integer[], count integer, is_promoted boolean)');
    IF NOT update_border(run, max_pattern_count) THEN
        PERFORM clear_border();
        IF NOT find_itemsets(run, max_pattern_count) THEN
            RETURN false;
        ELSIF NOT initialize_border(run.options, run.plan) THEN
            RETURN true;
        END IF;
    END IF;
    UPDATE pg_temp.sqlmine_state_refresh
    SET (dictionary, infrequent_item_ids, min_count) = (
        SELECT items, list_infrequent_item_ids(), min_count FROM pg_temp.sqlmine_groups)
    WHERE true;
    RETURN true;
END $$;

CREATE FUNCTION list_infrequent_item_ids() RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT array_positions(item_counts, NULL) FROM pg_temp.sqlmine_groups), '{}');
END $$;

-- Returns false if the border is so large that mining again is faster than maintaining it.
CREATE FUNCTION initialize_border(options options, plan execution_plan) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_item_count integer := (SELECT item_count FROM pg_temp.sqlmine_groups WHERE item_count <= 2500);
BEGIN
    IF v_item_count IS NULL OR (SELECT count(*) FROM pg_temp.sqlmine_frequent_itemsets) > 500000 THEN
        RETURN false;
    END IF;
    TRUNCATE pg_temp.sqlmine_border_itemsets;
    INSERT INTO pg_temp.sqlmine_border_itemsets
    SELECT item_ids, count, true FROM pg_temp.sqlmine_frequent_itemsets WHERE cardinality(item_ids) > 1;
    IF load_border_candidates(options, plan, v_item_count,
                              format('SELECT * FROM generate_border_candidates(%L)', options.max_size)) > 0 THEN
        PERFORM add_to_border(plan, '(SELECT 1 AS sign, NULL::varbit AS deleted_mask, * FROM pg_temp.sqlmine_partitions)');
    END IF;
    PERFORM log_stage('border', 'counted the negative border');
    RETURN true;
END $$;

-- Writes the frequent itemsets to pg_temp.sqlmine_frequent_itemsets. Returns false if mining again is faster.
CREATE FUNCTION update_border(run run, max_pattern_count bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    -- The border has counts for all pairs of the item ids up to this one.
    v_counted_item_count integer := (
        SELECT cardinality(dictionary) FROM pg_temp.sqlmine_state_refresh
        WHERE cardinality(dictionary) < 2 OR (run.options).max_size = 1 OR EXISTS (TABLE pg_temp.sqlmine_state_border));
    v_changes record;
    v_item_ids integer[];
    v_candidate_group_count bigint;
    v_new_candidate_count bigint := 0;
BEGIN
    SELECT coalesce(sum(basket_count), 0) AS basket_count, sum(row_count) AS row_count, sum(pair_count) AS pair_count
    INTO v_changes FROM pg_temp.sqlmine_changes;
    IF v_counted_item_count IS NULL OR (v_changes.row_count > greatest((run.plan).row_count / 2, 100000))
       OR NOT extend_dictionary(run.options) THEN
        RETURN false;
    END IF;
    INSERT INTO pg_temp.sqlmine_border_itemsets
    SELECT border.*, false
    FROM pg_temp.sqlmine_state_refresh state, list_frequent_border_itemsets(state.infrequent_item_ids) border;

    IF v_changes.basket_count > 0
       AND load_border_candidates(run.options, run.plan, v_counted_item_count,
               'SELECT prefix, extensions FROM pg_temp.sqlmine_state_border WHERE cardinality(prefix) > 1') > 0 THEN
        PERFORM count_stored_partitions(
            run.source, run.plan, 'pg_temp.sqlmine_changes', ARRAY(SELECT generate_series(1, v_counted_item_count)),
            prefers_bitmaps(v_changes.basket_count / 2, v_counted_item_count, v_changes.row_count / 2,
                            v_changes.pair_count / 2 + 1, NULL, has_pgvector()));
    END IF;
    PERFORM log_stage('recount', 'counted the changed periods');

    LOOP
        EXIT WHEN load_frequent_border_itemsets() > max_pattern_count;
        v_candidate_group_count := load_border_candidates(run.options, run.plan, 0, render_sql($q$
            SELECT ARRAY[item_id], ARRAY(SELECT generate_series(greatest(item_id, {{counted_item_count}}) + 1, item_count))
            FROM pg_temp.sqlmine_groups, generate_series(1, item_count - 1) item_id
            WHERE item_count > {{counted_item_count}} AND {{max_size:literal}}::integer IS DISTINCT FROM 1
            UNION ALL SELECT * FROM generate_border_candidates({{max_size:literal}})$q$,
            jsonb_build_object('counted_item_count', v_counted_item_count, 'max_size', (run.options).max_size)));
        IF v_candidate_group_count = 0 THEN
            PERFORM prune_border(v_new_candidate_count);
            RETURN true;
        END IF;
        v_counted_item_count := (SELECT item_count FROM pg_temp.sqlmine_groups);
        v_new_candidate_count := v_new_candidate_count + (SELECT sum(cardinality(extensions)) FROM pg_temp.sqlmine_candidates);
        EXIT WHEN v_new_candidate_count > 200000;
        v_item_ids := ARRAY(SELECT DISTINCT unnest(prefix || extensions) FROM pg_temp.sqlmine_candidates ORDER BY 1);
        PERFORM count_stored_partitions(
            run.source, run.plan, '(SELECT 1 AS sign, * FROM pg_temp.sqlmine_state_partitions) all_partitions', v_item_ids, true);
    END LOOP;
    RETURN false;
END $$;

-- Appends the newly frequent items to the dictionary. Returns false if most of its items are infrequent.
CREATE FUNCTION extend_dictionary(options options) RETURNS boolean
LANGUAGE plpgsql SET enable_nestloop = off AS $$
BEGIN
    PERFORM set_shared_dictionary(array_agg(item ORDER BY item_id), array_agg(count ORDER BY item_id))
    FROM (SELECT coalesce(f.item, old.item) AS item, f.count, row_number() OVER (ORDER BY old.item_id, f.count, f.item) AS item_id
          FROM (SELECT unnest(dictionary), generate_subscripts(dictionary, 1)
                FROM pg_temp.sqlmine_state_refresh) old (item, item_id)
          FULL JOIN (SELECT item, count FROM pg_temp.sqlmine_items
                     WHERE count >= (SELECT min_count FROM pg_temp.sqlmine_groups)) f
            ON ARRAY[f.item] = ARRAY[old.item]) encoded_items;
    IF options.taxonomy IS NOT NULL THEN
        PERFORM store_ancestor_pairs();
    END IF;
    RETURN EXISTS (SELECT FROM pg_temp.sqlmine_groups WHERE cardinality(list_infrequent_item_ids()) <= item_count / 2 + 10);
END $$;

CREATE FUNCTION list_frequent_border_itemsets(infrequent_item_ids integer[]) RETURNS TABLE (item_ids integer[], count integer)
LANGUAGE sql STABLE AS $$
    SELECT * FROM (SELECT prefix || ARRAY[unnest(frequent_item_ids)] AS item_ids, unnest(frequent_counts)
                   FROM pg_temp.sqlmine_state_border WHERE frequent_item_ids IS NOT NULL) frequent
    WHERE NOT item_ids && infrequent_item_ids
      AND item_ids NOT IN (SELECT ARRAY[first_item_id, second_item_id] FROM list_ancestor_pairs())
$$;

-- Reloads the frequent itemsets, and sets is_promoted for those that were infrequent before. Returns the total itemset count.
CREATE FUNCTION load_frequent_border_itemsets() RETURNS bigint
LANGUAGE plpgsql SET enable_nestloop = off AS $$
DECLARE
    v_infrequent_item_ids integer[] := list_infrequent_item_ids();
BEGIN
    WITH old_itemsets AS (DELETE FROM pg_temp.sqlmine_border_itemsets WHERE true RETURNING item_ids)
    INSERT INTO pg_temp.sqlmine_border_itemsets
    SELECT new_itemsets.*, old_itemsets.item_ids IS NULL
    FROM list_frequent_border_itemsets(v_infrequent_item_ids) new_itemsets LEFT JOIN old_itemsets USING (item_ids);
    PERFORM load_frequent_itemsets('SELECT 0, item_ids, count FROM pg_temp.sqlmine_border_itemsets');
    RETURN (SELECT count(*) FROM pg_temp.sqlmine_frequent_itemsets);
END $$;

-- The uncounted itemsets that extend a promoted itemset by one item, and whose proper subsets are all frequent.
CREATE FUNCTION generate_border_candidates(max_size integer) RETURNS TABLE (prefix integer[], extensions integer[])
LANGUAGE sql STABLE SET enable_nestloop = off SET enable_mergejoin = off AS $$
    WITH joined AS MATERIALIZED (
        SELECT DISTINCT insert_sorted(promoted.item_ids, f.item_id) AS item_ids
        FROM pg_temp.sqlmine_border_itemsets promoted
        JOIN (SELECT item_ids, unnest(item_ids) AS item_id FROM pg_temp.sqlmine_frequent_itemsets
              WHERE cardinality(item_ids) > 1
                AND item_ids && ARRAY(SELECT DISTINCT item_ids[1] FROM pg_temp.sqlmine_border_itemsets WHERE is_promoted)) f
          ON array_remove(f.item_ids, f.item_id) = trim_array(promoted.item_ids, 1) AND f.item_ids <> promoted.item_ids
        WHERE promoted.is_promoted AND cardinality(promoted.item_ids) IS DISTINCT FROM max_size
    ), candidates AS (
        SELECT j.item_ids FROM (SELECT item_ids, array_remove(item_ids, unnest(item_ids)) AS subset FROM joined) j
        JOIN pg_temp.sqlmine_frequent_itemsets f ON f.item_ids = j.subset
        GROUP BY j.item_ids HAVING count(*) = cardinality(j.item_ids)
    )
    SELECT trim_array(item_ids, 1), array_agg(item_ids[cardinality(item_ids)])
    FROM candidates LEFT JOIN pg_temp.sqlmine_state_border b ON b.prefix = trim_array(item_ids, 1)
    WHERE (item_ids[cardinality(item_ids)] = ANY (b.extensions)) IS NOT TRUE
    GROUP BY 1
$$;

-- Deletes the candidate groups whose prefix is no longer frequent, and logs the update.
CREATE FUNCTION prune_border(new_candidate_count bigint) RETURNS void
LANGUAGE sql SET enable_nestloop = off AS $$
    DELETE FROM pg_temp.sqlmine_state_border b
    WHERE cardinality(prefix) > 1 AND NOT EXISTS (SELECT FROM pg_temp.sqlmine_frequent_itemsets f WHERE f.item_ids = b.prefix);
    SELECT log_algorithm('negative_border', CASE new_candidate_count WHEN 0 THEN 'only the changed periods were counted'
               ELSE format('the frequent itemsets grew past the border, so %s more were counted in every period',
                           format_count(new_candidate_count)) END),
           log_plan(jsonb_build_object('counted_in_every_period', new_candidate_count,
                                       'min_count', (SELECT min_count FROM pg_temp.sqlmine_groups)));
    SELECT log_itemset_levels();
$$;
