-- Writes the result tables of items and itemsets.

CREATE FUNCTION publish_items(run run) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN write_result(run, 'items', format($q$
        SELECT %s i.item %s AS item, i.label, i.count, i.count / g.basket_count::float8 AS support
        FROM pg_temp.sqlmine_items i JOIN pg_temp.sqlmine_groups g USING (group_id)
        WHERE i.count >= g.min_count ORDER BY group_id, i.count DESC, i.item$q$,
        build_group_columns_sql(run.source), ((run.source).item).declared_collation));
END $$;

CREATE FUNCTION publish_itemsets(run run) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN publish_result(run, 'itemsets', append_label_columns(run.source, format($q$
        SELECT %s i.items, cardinality(i.item_ids) AS size, i.count, i.count / i.basket_count::float8 AS support %s
        FROM pg_temp.sqlmine_itemsets i %s WHERE i.is_selected$q$,
        build_group_columns_sql(run.source), render_columns(list_measure_columns(run.options), ', i.{{name}}'),
        CASE WHEN cardinality((run.source).group_by) > 0 THEN 'JOIN pg_temp.sqlmine_groups g USING (group_id)' END),
        '{items}', '{label}'));
END $$;

-- The optional columns of itemsets and rules.
CREATE FUNCTION list_measure_columns(options options) RETURNS source_column[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT rename_column(make_column('numeric'), 'value') WHERE options.value IS NOT NULL
                 UNION ALL SELECT rename_column(make_column('bigint'), 'customer_count') WHERE options.customer IS NOT NULL)
$$;
