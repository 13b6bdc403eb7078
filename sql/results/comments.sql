-- Comments on result tables and their columns. A description named <kind>.<column> takes precedence over one named <column>.

CREATE FUNCTION list_column_descriptions() RETURNS TABLE (name text, description text)
LANGUAGE sql IMMUTABLE AS $$
    VALUES
    ('item', 'The item.'),
    ('label', 'The item''s most frequent label.'),
    ('itemsets.label', 'The labels of the items, as one text.'),
    ('antecedent_label', 'The labels of the antecedent, as one text.'),
    ('consequent_label', 'The labels of the consequent, as one text.'),
    ('because_label', 'The labels of because, as one text.'),
    ('items', 'The items, in order.'),
    ('size', 'The number of items.'),
    ('count', 'The number of baskets, or sequences, that contain the whole pattern.'),
    ('support', 'The fraction of all baskets, or sequences, that contain the whole pattern.'),
    ('antecedent', 'The left-hand side of the rule.'),
    ('consequent', 'The right-hand side of the rule.'),
    ('confidence', 'The fraction of the antecedent''s baskets that contain the consequent.'),
    ('lift', 'The confidence, divided by the consequent''s support. 1 is independence.'),
    ('leverage', 'The support, minus the expected support under independence.'),
    ('conviction', 'How much more often the rule would fail under independence. Infinity if it never fails.'),
    ('antecedent_count', 'The number of baskets that contain the antecedent.'),
    ('consequent_count', 'The number of baskets that contain the consequent.'),
    ('value', 'The sum of the items'' line values, in the baskets that contain all of them.'),
    ('customer_count', 'The number of distinct customers who bought all of the items.'),
    ('is_borrowed', 'True for a pair that is listed on the evidence of all groups together.'),
    ('score', 'The measure of rank_by, shrunk toward that of all groups together.'),
    ('substitute', 'An item that the same customers buy instead of this item.'),
    ('substitutes.customer_count', 'The number of customers who bought both items, in any baskets.'),
    ('substitutes.expected_count', 'The count that those customers'' own purchase rates predict.'),
    ('rules.kind', 'absence: nearly all of the antecedent''s baskets lack the item. exception: they co-occur, but rarely.'),
    ('absence', 'The fraction of the antecedent''s baskets that lack the consequent.'),
    ('expected_count', 'The expected count under independence.'),
    ('pattern', 'The elements in order, each a sorted list of items.'),
    ('elements', 'The number of elements.'),
    ('text', 'The pattern as display text, with labels if there are any.'),
    ('median_gap', 'The median time from the previous step to this one.'),
    ('times', 'The start of each element, in the sequence''s first match.'),
    ('transitions.item', 'The item. NULL is the start of a sequence.'),
    ('next_item', 'An item of the next transaction. NULL is the end of a sequence.'),
    ('transitions.count', 'The number of occurrences of the item that next_item follows.'),
    ('probability', 'The count, divided by all occurrences of the item.'),
    ('transitions.lift', 'The probability, divided by that after any transaction.'),
    ('step', 'The position in the funnel, from 1.'),
    ('funnel.count', 'The number of sequences that contain the steps up to this one, in order.'),
    ('conversion', 'The count, divided by that of the first step.'),
    ('step_conversion', 'The count, divided by that of the previous step.'),
    ('drop_off', 'The number of sequences that reach the previous step, but not this one.'),
    ('related', 'An item to recommend with this item.'),
    ('rank', 'The position in the list, from 1.'),
    ('is_fallback', 'True for one of the most frequent items, added to pad a short list.'),
    ('item_count', 'The number of baskets that contain the item.'),
    ('because', 'The basket''s items that produced this recommendation.'),
    ('baskets.kind', 'supports: the basket contains the whole rule. breaks: it lacks the consequent.'),
    ('count_a', 'The number of baskets in the first data set that contain the items.'),
    ('count_b', 'The number of baskets in the second data set that contain the items.'),
    ('support_a', 'The fraction of the first data set''s baskets that contain the items.'),
    ('support_b', 'The fraction of the second data set''s baskets that contain the items.'),
    ('ratio', 'support_a divided by support_b.'),
    ('p_value', 'By Fisher''s exact test, two-sided.'),
    ('q_value', 'The p-value, corrected for false discovery.'),
    ('target_value', 'The class whose rate is explained.'),
    ('predicate', 'The segment, as SQL that can follow WHERE on the source.'),
    ('segments.size', 'The number of conditions.'),
    ('segments.count', 'The number of rows that match the predicate, or their weight.'),
    ('new_count', 'The part of count that no earlier segment matches.'),
    ('mean', 'The target''s mean, or rate, in the segment.'),
    ('baseline', 'The target''s mean, or rate, in all rows.'),
    ('excess', 'The count, times the mean minus the baseline.'),
    ('segments.p_value', 'One-sided, on the held-out rows that no earlier segment matches.'),
    ('value_a', 'The segment''s sum or mean in the first group.'),
    ('value_b', 'The segment''s sum or mean in the second group.'),
    ('change', 'value_b minus value_a.'),
    ('expected_change', 'The change if the segment had changed like the rows outside it and the earlier segments.'),
    ('child', 'An item, or a category.'),
    ('parent', 'A category that contains the child.'),
    ('itemized.basket', 'The row''s id.'),
    ('attribute', 'The source''s column.'),
    ('range', 'The values that map to this item: for dates days, and for timestamps seconds, since 1970.'),
    ('bins.count', 'The number of rows that map to this item.'),
    ('is_target', 'Whether the attribute is the prediction target.'),
    ('id', 'The point''s id.'),
    ('cluster', 'The cluster, numbered from 1 by its lowest core id. NULL is noise.'),
    ('is_core', 'Whether at least min_points points lie within eps.'),
    ('features', 'The point''s coordinates. NULL under dbdc, which leaves them at their site.'),
    ('clusters.size', 'The number of points.'),
    ('core_size', 'The number of core points.'),
    ('centroid', 'The mean of its points.'),
    ('lower_bounds', 'The minimum of each feature; for longitude, the western edge.'),
    ('upper_bounds', 'The maximum of each feature; for longitude, the eastern edge.'),
    ('site', 'The site that sent the representative.'),
    ('representative', 'A centre that represents a subset of the site''s points.'),
    ('radius', 'The distance to the farthest of those points.'),
    ('models.size', 'The number of represented points.')
$$;

-- A table's comments by column name, with the table comment under the key ''.
CREATE FUNCTION get_comments(relation regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(coalesce(name, ''), description), '{}')
            FROM pg_description LEFT JOIN list_columns(relation) ON column_number = objsubid
            WHERE (objoid, classoid) = (relation, 'pg_class'::regclass));
END $$;

-- Comments on the table and on "columns". An entry of previous_comments takes precedence, because the user may have written it.
CREATE FUNCTION write_comments(relation regclass, kind text, columns text[], previous_comments jsonb) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM execute_ddl(format('COMMENT ON TABLE %s IS %L', relation, coalesce(
            previous_comments ->> '',
            get_table_comment(kind)
            || CASE WHEN kind = ANY (list_state_kinds()) THEN ' It holds what refresh needs; drop_run removes it.' ELSE '' END))
        || coalesce((
            SELECT string_agg(format('; COMMENT ON COLUMN %s.%I IS %L', relation, column_name, coalesce(
                       previous_comments ->> column_name, CASE kind WHEN 'prepared' THEN 'Internal to sqlmine.' END,
                       kind_specific.description, generic.description,
                       'The labels of the column ' || substring(column_name FROM '(.*)_labels?$') || '.',
                       'The source''s column of this name.')), '')
            FROM unnest(columns) column_name
            LEFT JOIN list_column_descriptions() kind_specific ON kind_specific.name = kind || '.' || column_name
            LEFT JOIN list_column_descriptions() generic ON generic.name = column_name
            WHERE kind <> ALL (list_state_kinds())), ''));
END $$;
