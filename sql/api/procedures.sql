-- The signatures of the routines that call execute_run. A new parameter goes last.

CALL create_public_procedure('mine_itemsets',
    '{source, output, basket, item, label, group_by, min_support, min_count, top_k, min_size, max_size, max_basket_size,
     must_contain, exclude, keep, max_results, algorithm, partitions, replace, max_item_support, taxonomy, taxonomy_level,
     period, label_source, label_key, value, min_value, rank_by, customer, min_customer_count, across, across_level}',
    'Finds frequent itemsets. Creates <output>_items and <output>_itemsets.');

CALL create_public_procedure('mine_rules',
    '{source, output, basket, item, label, group_by, min_support, min_count, top_k, min_size, max_size, max_basket_size,
     must_contain, exclude, keep, max_results, algorithm, partitions, replace, min_confidence, min_lift, max_consequent,
     antecedent_in, consequent_in, non_redundant, max_p_value, correction, max_item_support, taxonomy, taxonomy_level,
     period, across, label_source, label_key, value, min_value, rank_by, customer, min_customer_count, across_level}',
    'Finds association rules. Creates <output>_items, <output>_itemsets and <output>_rules.');

CALL create_public_procedure('prepare_baskets',
    '{source, output, basket, item, label, group_by, replace}',
    'Reads a source once, and stores it encoded. Creates <output>_prepared, which the basket routines accept as source.');

CALL create_public_procedure('derive_rules',
    '{output, min_confidence, min_lift, max_consequent, antecedent_in, consequent_in, non_redundant, max_p_value,
     correction, top_k, max_results, replace, across, taxonomy, across_level}',
    'Creates <output>_rules from the stored <output>_itemsets, without reading the source.');

CALL create_public_routine('explain',
    '{source, output, basket, item, label, group_by, min_support, min_count, top_k, min_size, max_size, max_basket_size,
     must_contain, exclude, keep, max_results, algorithm, partitions, replace, min_confidence, min_lift, max_consequent,
     antecedent_in, consequent_in, non_redundant, max_p_value, correction, max_item_support, taxonomy, taxonomy_level,
     period, across, label_source, label_key, value, min_value, rank_by, customer, min_customer_count, across_level}',
    'TABLE (property text, value text)',
    'SELECT * FROM pg_catalog.jsonb_to_recordset({{run_call}}::pg_catalog.jsonb) '
    'AS properties (property text, value text)',
    'Shows how mine_rules would run with these options, and estimates the result from a sample. Creates nothing.');

CALL create_public_procedure('related_items',
    '{source, output, basket, item, label, per_item, min_count, rank_by, min_baskets, exclude, max_basket_size, max_results,
     partitions, replace, label_source, label_key, fallback, group_by}',
    'Ranks each item''s co-occurring items, and pads short lists with the most frequent items. Creates <output>_related.');

CALL create_public_procedure('find_substitutes',
    '{source, output, basket, item, customer, within, label, label_source, label_key, per_item, exclude, max_basket_size,
     taxonomy, taxonomy_level, max_results, partitions, replace}',
    'Finds the items that the same customers buy instead of each other. Creates <output>_substitutes.');

CALL create_public_procedure('rule_baskets',
    '{output, antecedent, consequent, source, basket, item, max_results, replace, group_values}',
    'Lists the baskets that support a rule, and those that violate it. Creates <output>_baskets.');

CALL create_public_procedure('recommend_baskets',
    '{source, output, model, basket, item, per_basket, max_results, replace}',
    'Recommends items for every basket of a source. Creates <output>_recommendations.');

CALL create_public_procedure('compare',
    '{source, output, basket, item, label, group_by, groups, other_source, runs, min_support, min_count, max_size,
     max_basket_size, exclude, max_q_value, max_results, partitions, replace, customer, label_source, label_key, sequence,
     ordered_by, min_gap, max_gap, window_size, max_span, contiguous}',
    'Finds the itemsets whose support differs between two groups, sources or runs. Creates <output>_differences.');

CALL create_public_procedure('refresh',
    '{output}',
    'Updates prepared baskets, or the tables of a run that used period, to match the current source.');

CALL create_public_procedure('drop_run',
    '{output}',
    'Drops the result tables of this output, its refresh state, and its run log rows.');

CALL create_public_procedure('mine_negative_rules',
    '{source, output, basket, item, label, min_support, min_count, min_confidence, max_lift, max_size, exclude,
     max_basket_size, max_results, partitions, replace, label_source, label_key}',
    'Finds the items that are absent, or rare, in the baskets of an itemset. Creates <output>_rules.');

CALL create_public_procedure('make_taxonomy',
    '{source, output, levels, replace}',
    'Converts a table of products and their categories to (child, parent) rows. Creates <output>_taxonomy.');

CALL create_public_procedure('itemize',
    '{source, output, id, attributes, bins, method, target, cuts, bins_from, join_with, replace}',
    'Converts the columns of a wide table to items. Creates <output> (basket, item) and <output>_bins.');

CALL create_public_procedure('find_segments',
    '{source, output, target, attributes, target_value, direction, weight, bins, max_size, min_count, top_k, holdout_fraction,
     partitions, replace}',
    'Finds the segments of a table in which a target is highest or lowest. Creates <output>_segments.');

CALL create_public_procedure('compare_segments',
    '{source, output, target, group_by, groups, aggregate, attributes, target_value, weight, bins, max_size, min_count, top_k,
     holdout_fraction, partitions, replace}',
    'Finds the segments whose sum or mean changed most unlike the rest. Creates <output>_segments.');

CALL create_public_procedure('mine_sequences',
    '{source, output, sequence, ordered_by, item, label, min_support, min_count, min_confidence, min_gap, max_gap,
     window_size, max_span, max_size, exclude, max_results, taxonomy, partitions, replace, label_source, label_key,
     contiguous, keep, top_k, min_size, must_contain, starts_with, ends_with, min_lift, group_by, session_gap}',
    'Finds sequential patterns, as GSP defines them. Creates <output>_sequences and <output>_rules.');

CALL create_public_procedure('count_transitions',
    '{source, output, sequence, ordered_by, item, label, label_source, label_key, group_by, session_gap, exclude, max_results,
     partitions, replace}',
    'Counts which item comes next after each item, with starts and ends. Creates <output>_transitions.');

CALL create_public_procedure('compute_funnel',
    '{source, output, sequence, ordered_by, item, steps, label, label_source, label_key, group_by, session_gap, max_gap, max_span,
     max_results, partitions, replace}',
    'Counts the sequences that reach each of steps, in order. Creates <output>_funnel.');

CALL create_public_procedure('pattern_sequences',
    '{output, pattern, source, sequence, ordered_by, item, max_results, replace}',
    'Lists the sequences that contain a pattern, with the times of their first match. Creates <output>_matches.');

CALL create_public_procedure('dbscan',
    '{source, output, id, features, eps, min_points, metric, algorithm, site, global_eps, max_results, partitions, replace,
     group_by}',
    'Finds clusters of points. Creates <output>_points, <output>_clusters and, for dbdc, <output>_models.');

CALL create_public_procedure('assign_clusters',
    '{source, output, model, id, features, replace}',
    'Labels new points with the clusters of an earlier run. Creates <output>_labels.');

CALL create_public_routine('suggest_eps',
    '{source, features, min_points, metric, id}',
    'double precision', 'SELECT {{run_call}}::double precision',
    'Suggests an eps for dbscan, from the knee of the k-distance curve of a sample.');
