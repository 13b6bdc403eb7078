-- Option defaults, validation and serialization.

CREATE FUNCTION get_max_results_limit() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN 2000000000;

CREATE FUNCTION require_options(names text[], raw_options jsonb) RETURNS void
LANGUAGE sql AS $$
    SELECT require_option(false, option, NULL::text, description)
    FROM (VALUES
        ('source', 'a table or a view'),
        ('sequence', 'the column that identifies a row''s sequence, such as the customer'),
        ('ordered_by', 'the column of event times: timestamps, dates or numbers'),
        ('pattern', 'a list of elements, such as ''[["tent"], ["stove", "gas"]]'''),
        ('steps', 'the items of the funnel in order, such as ''{view,cart,buy}'''),
        ('item', 'the name of the column that contains the items'),
        ('basket', 'the column that identifies a row''s basket'),
        ('antecedent', 'the items of a rule''s antecedent, such as ''{gin}'''),
        ('consequent', 'the items of a rule''s consequent, such as ''{tonic}'''),
        ('features', 'the columns of coordinates, such as ''{x,y}'''),
        ('model', 'a result table, such as shop_rules or shops_points'),
        ('customer', 'the column that identifies a row''s customer'),
        ('target', 'the column to explain: a boolean, a number or a class'),
        ('group_by', 'the column that separates the two periods or groups'),
        ('groups', 'the two values of group_by, the earlier first, such as ''{2026,2027}'''),
        ('id', 'the key column that is common to the tables'),
        ('output', 'the prefix of the result tables'' names')
    ) descriptions (option, description)
    WHERE option = ANY (names) AND NOT raw_options ? option
$$;

-- The options as they are logged and stored.
CREATE FUNCTION serialize_options(options options) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_strip_nulls(to_jsonb(options)) - '{routine, is_refresh, has_default_confidence}'::text[]
$$;

-- Applies all defaults, range checks and conflict checks. A NULL option passes a range check.
CREATE FUNCTION resolve_options(routine text, descriptor routine_descriptor, raw_options jsonb) RETURNS options
LANGUAGE plpgsql AS $$
DECLARE
    v_options options;
BEGIN
    raw_options := '{"replace": false, "max_results": 10000000, "is_refresh": false}' || descriptor.default_options
                   || jsonb_strip_nulls(raw_options)
                   || jsonb_build_object('routine', routine, 'has_default_confidence', raw_options ->> 'min_confidence' IS NULL);
    PERFORM require_options(descriptor.required_options, raw_options);
    v_options := jsonb_populate_record(NULL::options, raw_options);
    IF v_options.has_default_confidence AND v_options.min_confidence IS NOT NULL
       AND (selects_significant_rules(v_options) OR selects_distinct_patterns(v_options) OR v_options.rank_by = 'value') THEN
        v_options.min_confidence := 0;
    END IF;
    IF routine = 'mine_sequences' AND v_options.keep IS NULL THEN
        v_options.keep := CASE WHEN selects_distinct_patterns(v_options) THEN 'closed' ELSE 'all' END;
    END IF;
    IF v_options.across_level IS NOT NULL THEN
        v_options.across := true;
    END IF;
    IF v_options.group_by IS NOT NULL AND v_options.min_count IS NULL THEN
        -- 1% of a small group is one basket, and every subset of a basket would be frequent.
        v_options.group_min_count := 5;
    END IF;

    PERFORM require_option(v_options.min_support > 0 AND v_options.min_support <= 1, 'min_support', v_options.min_support,
                           'a fraction above 0 and at most 1, such as 0.05 for 5%; min_count takes a number of baskets');
    PERFORM require_option(v_options.min_confidence BETWEEN 0 AND 1, 'min_confidence', v_options.min_confidence,
                           'a fraction from 0 to 1, such as 0.5 for 50%');
    PERFORM require_option(v_options.min_lift >= 0 AND v_options.min_lift < 'Infinity', 'min_lift', v_options.min_lift,
                           'a number, 0 or more');
    PERFORM require_option(v_options.partitions BETWEEN 1 AND 10000, 'partitions', v_options.partitions, 'from 1 to 10000');
    PERFORM require_option(v_options.max_results BETWEEN 1 AND get_max_results_limit(), 'max_results', v_options.max_results,
                           'from 1 to ' || get_max_results_limit());
    PERFORM require_option(value >= 1, option, value, '1 or more')
    FROM (VALUES ('min_count', v_options.min_count), ('max_size', v_options.max_size),
                 ('max_consequent', v_options.max_consequent), ('top_k', v_options.top_k), ('min_size', v_options.min_size),
                 ('max_basket_size', v_options.max_basket_size), ('per_item', v_options.per_item),
                 ('per_basket', v_options.per_basket), ('min_customers', v_options.min_customers),
                 ('min_points', v_options.min_points), ('min_customer_count', v_options.min_customer_count),
                 ('across_level', v_options.across_level)) count_options (option, value);
    PERFORM require_option(cardinality(items) > 0 AND array_ndims(items) = 1 AND num_nulls(VARIADIC items) = 0, option, items,
                           'a list of one or more items, such as ''{milk,tea}''; an item called NULL needs double quotes')
    FROM (SELECT * FROM list_item_options(v_options)
          UNION ALL
          VALUES ('antecedent', v_options.antecedent), ('consequent', v_options.consequent),
                 ('steps', v_options.steps)) item_options (option, items)
    WHERE items IS NOT NULL AND (option, items) <> ('exclude', '{}');
    PERFORM require_option(v_options.max_p_value > 0 AND v_options.max_p_value <= 1, 'max_p_value', v_options.max_p_value,
                           'above 0 and at most 1, such as 0.01');
    PERFORM require_option(v_options.max_q_value > 0 AND v_options.max_q_value <= 1, 'max_q_value', v_options.max_q_value,
                           'above 0 and at most 1, such as 0.05');
    PERFORM require_option(v_options.min_baskets >= 0, 'min_baskets', v_options.min_baskets, '0 or more');
    PERFORM require_option(v_options.max_item_support > 0 AND v_options.max_item_support <= 1, 'max_item_support',
                           v_options.max_item_support, 'a fraction above 0 and at most 1, such as 0.05 for 5%');
    PERFORM require_option(v_options.max_lift BETWEEN 0 AND 1, 'max_lift', v_options.max_lift, 'from 0 to 1');
    PERFORM require_option(v_options.taxonomy_level >= 0, 'taxonomy_level', v_options.taxonomy_level,
                           '0 for the items, 1 for their parents, and so on');
    PERFORM require_option(v_options.bins BETWEEN 1 AND 100, 'bins', v_options.bins, 'from 1 to 100');
    PERFORM require_option(jsonb_typeof(v_options.cuts) = 'object' AND NOT v_options.cuts @? 'strict $.* ? (@.type() != "array")'
                           AND NOT v_options.cuts @? '$.*[*] ? (@.type() != "number")',
                           'cuts', v_options.cuts, 'a list of numbers for each column, such as ''{"age": [30, 40, 50]}''');
    PERFORM require_option(jsonb_typeof(v_options.pattern) = 'array' AND v_options.pattern <> '[]'
                           AND NOT v_options.pattern @? 'strict $[*] ? (@.type() != "array" || @.size() == 0 || '
                                                        'exists (@[*] ? (@.type() == "null")))',
                           'pattern', v_options.pattern, 'a list of elements, such as ''[["tent"], ["stove", "gas"]]''');
    PERFORM require_one_of('method', v_options.method, 'equal_frequency', 'equal_width', 'kmeans');
    PERFORM require_option(abs(v_options.min_value) < 1e100, 'min_value', v_options.min_value, 'a finite number');
    PERFORM require_option(v_options.holdout_fraction >= 0 AND v_options.holdout_fraction < 1, 'holdout_fraction',
                           v_options.holdout_fraction, 'a fraction from 0 to below 1, such as 0.3');
    PERFORM require_one_of('rank_by', v_options.rank_by, VARIADIC CASE routine
        WHEN 'related_items' THEN '{confidence, cosine, lift, strength}' WHEN 'bundles' THEN '{strength, value}'
        WHEN 'mine_itemsets' THEN '{count, value}' ELSE '{count, value, leverage, lift, confidence}' END::text[]);
    PERFORM require_one_of('direction', v_options.direction, 'high', 'low'),
            require_one_of('aggregate', v_options.aggregate, 'sum', 'mean');
    PERFORM require_one_of('keep', v_options.keep, 'all', 'closed', 'maximal');
    PERFORM require_one_of('correction', v_options.correction, 'none', 'bonferroni');
    PERFORM require_option(value BETWEEN 1e-80 AND 1e80, option, value, 'a distance above 0: from 1e-80 to 1e80')
    FROM (VALUES ('eps', v_options.eps), ('global_eps', v_options.global_eps)) distance_options (option, value);
    PERFORM require_one_of('metric', v_options.metric, 'euclidean', 'haversine');
    PERFORM require_one_of('algorithm', v_options.algorithm,
                           VARIADIC CASE WHEN v_options.metric IS NULL THEN '{auto, apriori, partition, data_distribution}'
                                         ELSE '{exact, dbdc}' END::text[]);
    PERFORM check_option_conflicts(v_options);
    RETURN v_options;
END $$;

CREATE FUNCTION has_fixed_threshold(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (options).top_k IS NULL AND coalesce((options).min_support, (options).min_count) IS NOT NULL;

-- Whether the run returns the strongest significant rules, instead of all the rules at a threshold.
CREATE FUNCTION selects_significant_rules(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT options.routine IN ('mine_rules', 'explain')
           AND num_nonnulls(options.min_support, options.min_count, options.top_k, options.min_value) = 0
$$;

-- Whether the run returns a short list of distinct sequential patterns, instead of all the patterns at a threshold.
CREATE FUNCTION selects_distinct_patterns(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT options.routine = 'mine_sequences' AND num_nonnulls(options.min_support, options.min_count, options.top_k) = 0
$$;

-- Whether the run searches by a threshold on value, and not on count.
CREATE FUNCTION searches_by_value(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT options.min_value IS NOT NULL OR options.rank_by IS NOT DISTINCT FROM 'value'
$$;

CREATE FUNCTION list_item_options(options options) RETURNS TABLE (option text, items text[])
LANGUAGE sql IMMUTABLE AS $$
    SELECT * FROM (VALUES ('must_contain', options.must_contain), ('exclude', options.exclude),
                          ('antecedent_in', options.antecedent_in), ('consequent_in', options.consequent_in),
                          ('starts_with', options.starts_with), ('ends_with', options.ends_with))
        AS item_options (option, items)
    WHERE items IS NOT NULL
$$;

-- The items of which every requested itemset contains at least one, or NULL.
CREATE FUNCTION get_required_items(options options) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(options.ends_with, options.starts_with, options.must_contain, options.consequent_in, options.antecedent_in)
$$;

-- Whether options other than the item constraints may deselect a frequent itemset.
CREATE FUNCTION filters_by_measures(options options) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT searches_by_value(options) OR options.min_customer_count IS NOT NULL
           OR options.across IS TRUE AND options.routine = 'mine_itemsets'
$$;
