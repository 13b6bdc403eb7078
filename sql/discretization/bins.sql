-- Maps each category and each numeric range to an item. An attribute's ranges cover all numbers, so they also apply to new rows.

CREATE FUNCTION make_bins(options options) RETURNS void
LANGUAGE plpgsql SET enable_mergejoin = off AS $$
BEGIN
    PERFORM create_temporary_table('value_counts', $q$AS
        SELECT attribute_id, numeric_value, category, count(*) AS count
        FROM pg_temp.sqlmine_cells WHERE attribute_id > 0 GROUP BY 1, 2, 3$q$);
    PERFORM create_shared_table('item_bins',
                                'attribute_id integer, item text, range numrange, category text COLLATE "C", count bigint');
    IF options.bins_from IS NULL THEN
        PERFORM require_option(type_category = 'number', 'cuts', 'set for ' || name, 'set only for numeric columns')
        FROM pg_temp.sqlmine_attributes WHERE options.cuts ?| ARRAY[name, column_name];
        INSERT INTO pg_temp.sqlmine_item_bins (attribute_id, item, range)
        SELECT attributes.attribute_id, bins.*
        FROM pg_temp.sqlmine_attributes attributes
        JOIN (SELECT attribute_id, array_agg(numeric_value ORDER BY numeric_value) AS sorted_values,
                     array_agg(count ORDER BY numeric_value) AS counts
              FROM pg_temp.sqlmine_value_counts WHERE abs(numeric_value) < 'Infinity'
              GROUP BY attribute_id) histograms USING (attribute_id),
        LATERAL cut_into_bins(attributes.name, attributes.type_category, histograms.sorted_values, histograms.counts,
                              options.bins, options.method,
                              coalesce(options.cuts -> attributes.name, options.cuts -> attributes.column_name)) bins;
    ELSE
        PERFORM raise_error('invalid source',
                            format('column "%s" contains text such as "%s", but bins_from (%s) has numeric ranges for it',
                                   name, category, options.bins_from),
                            'Convert the column to the numeric or date type of the bins, or omit it from attributes.')
        FROM pg_temp.sqlmine_value_counts JOIN pg_temp.sqlmine_attributes USING (attribute_id)
        WHERE category IS NOT NULL AND name IN (SELECT attribute FROM pg_temp.sqlmine_stored_bins WHERE range IS NOT NULL);
        INSERT INTO pg_temp.sqlmine_item_bins (attribute_id, item, range)
        SELECT attributes.attribute_id, stored.item, stored.range
        FROM pg_temp.sqlmine_attributes attributes
        JOIN pg_temp.sqlmine_stored_bins stored ON stored.attribute = attributes.name AND stored.range IS NOT NULL;
    END IF;

    UPDATE pg_temp.sqlmine_item_bins bins SET count = totals.count
    FROM (SELECT bins.attribute_id, bins.range, coalesce(sum(value_counts.count), 0) AS count
          FROM pg_temp.sqlmine_item_bins bins
          LEFT JOIN pg_temp.sqlmine_value_counts value_counts
              ON value_counts.attribute_id = bins.attribute_id AND value_counts.numeric_value <@ bins.range
          GROUP BY 1, 2) totals
    WHERE (totals.attribute_id, totals.range) = (bins.attribute_id, bins.range);
    INSERT INTO pg_temp.sqlmine_item_bins
    SELECT attribute_id, name || '=' || category, NULL, category, count
    FROM pg_temp.sqlmine_value_counts JOIN pg_temp.sqlmine_attributes USING (attribute_id) WHERE category IS NOT NULL;
    EXECUTE format('ANALYZE %s', get_work_table('item_bins'));
    PERFORM log_stage('bins', 'chose the bins');
END $$;

-- sorted_values must be distinct and ascending. A cut lies immediately before its value, or with is_after immediately after it.
CREATE FUNCTION cut_into_bins(attribute_name text, type_category text, sorted_values numeric[], counts bigint[],
                              bin_count integer, method text, explicit_cuts jsonb)
RETURNS TABLE (item text, range numrange)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF explicit_cuts IS NULL AND type_category IN ('number', 'boolean') AND sorted_values <@ '{0, 1}' THEN
        RETURN QUERY SELECT attribute_name, numrange(1, 1, '[]');
        RETURN;
    END IF;
    RETURN QUERY
    WITH cuts (value, is_after) AS (
        SELECT value::numeric, false FROM jsonb_array_elements(explicit_cuts) value
        UNION SELECT * FROM compute_equal_frequency_cuts(sorted_values, counts, bin_count)
              WHERE explicit_cuts IS NULL AND method = 'equal_frequency'
        UNION SELECT compute_equal_width_cuts(sorted_values, bin_count), false
              WHERE explicit_cuts IS NULL AND method = 'equal_width'
        UNION SELECT compute_kmeans_cuts(sorted_values, counts, bin_count), false
              WHERE explicit_cuts IS NULL AND method = 'kmeans'
        UNION SELECT NULL, false
    ), bins (lower_bound, upper_bound, left_bracket, right_bracket) AS (
        SELECT lag(value) OVER by_value, value, CASE WHEN NOT lag(is_after) OVER by_value THEN '[' ELSE '(' END,
               CASE WHEN is_after THEN ']' ELSE ')' END
        FROM cuts WINDOW by_value AS (ORDER BY value, is_after)
    )
    SELECT attribute_name || '=' || CASE WHEN lower_bound = upper_bound THEN format_bin_bound(lower_bound, type_category)
               ELSE concat(left_bracket, coalesce(format_bin_bound(lower_bound, type_category), '-inf'), ',',
                           coalesce(format_bin_bound(upper_bound, type_category), 'inf'), right_bracket) END,
           numrange(trim_scale(lower_bound), trim_scale(upper_bound), left_bracket || right_bracket)
    FROM bins;
END $$;

CREATE FUNCTION format_bin_bound(bound numeric, type_category text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE type_category
    WHEN 'date' THEN to_char(timestamp 'epoch' + ceil(bound) * interval '1 day', 'YYYY-MM-DD')
    WHEN 'timestamp' THEN rtrim(rtrim(to_char(timestamp 'epoch' + bound * interval '1 second', 'YYYY-MM-DD HH24:MI:SS.US'),
                                      '0'), '.')
    ELSE trim_scale(bound)::text END;
