-- Builds the query for the rules and their measures, and writes the result table.

-- The measures of a rule r, with antecedent a and consequent c.
CREATE FUNCTION build_rule_measures_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN $q$
    r.count,
    r.count / a.basket_count::float8 AS support,
    r.count / a.count::float8 AS confidence,
    r.count::float8 * a.basket_count / (a.count::float8 * c.count) AS lift,
    (r.count::float8 * a.basket_count - a.count::float8 * c.count) / a.basket_count / a.basket_count AS leverage,
    CASE WHEN r.count = a.count THEN 'Infinity'
         ELSE (a.basket_count - c.count)::float8 * a.count / (a.basket_count::float8 * (a.count - r.count))
    END AS conviction,
    a.count AS antecedent_count, c.count AS consequent_count$q$;

-- The query returns the candidate rules of generator_call that satisfy the options.
CREATE FUNCTION build_rules_sql(options options, source source_description, generator_call text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('SELECT %s a.items AS antecedent, c.items AS consequent, %s %s %s', build_group_columns_sql(source),
                  build_rule_measures_sql(), render_columns(list_measure_columns(options), ', u.{{name}}'),
                  build_rule_filter_sql(options, source, generator_call))
$$;

-- Applies top_k after all other filters. The rank column's name must not collide with a group_by column.
CREATE FUNCTION build_top_rules_sql(options options, source source_description, rules_sql text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN options.top_k IS NULL THEN rules_sql ELSE render_sql($q$
        SELECT {{group_columns}} antecedent, consequent, count, support, confidence, lift, leverage, conviction,
               antecedent_count, consequent_count {{measure_columns}}
        FROM (SELECT *, rank() OVER ({{partition_by_clause}} ORDER BY {{rank_by}} DESC) AS "sqlmine rule rank"
              FROM ({{rules}}) rules) ranked_rules
        WHERE "sqlmine rule rank" <= {{top_k}}$q$, jsonb_build_object(
        'group_columns', render_columns(source.group_by, '{{name:identifier}}, '),
        'partition_by_clause', 'PARTITION BY ' || nullif(render_columns(source.group_by, '{{name:identifier}}', ', '), ''),
        'rules', rules_sql, 'rank_by', coalesce(options.rank_by, 'count'),
        'measure_columns', render_columns(list_measure_columns(options), ', {{name}}'),
        'top_k', options.top_k)) END
$$;

CREATE FUNCTION write_rules(run run, rules_sql text, is_parallel boolean) RETURNS bigint
LANGUAGE sql AS $$
    SELECT write_result(run, 'rules', append_label_columns(run.source, build_top_rules_sql(run.options, run.source, rules_sql),
                                                           '{antecedent, consequent}', '{antecedent_label, consequent_label}'),
                        is_parallel)
$$;

CREATE FUNCTION publish_rules(run run) RETURNS bigint
LANGUAGE plpgsql
SET join_collapse_limit = 1 SET parallel_setup_cost = 100 SET parallel_tuple_cost = 0
SET min_parallel_table_scan_size = '1MB' SET enable_memoize = off AS $$
DECLARE
    c_options constant options := run.options;
    v_item_array_type text := format_column_type((run.source).item, is_array => true);
    v_slice_count integer;
BEGIN
    IF c_options.correction = 'bonferroni' THEN
        PERFORM count_tested_rules(run.options, run.source);
    END IF;
    IF selects_significant_rules(c_options) THEN
        RETURN write_rules(run, build_rules_sql(run.options, run.source, 'list_significant_rules()'), is_parallel => false);
    ELSIF c_options.max_consequent = 1 THEN
        RETURN write_rules(
            run, build_rules_sql(run.options, run.source, format('generate_single_consequent_rules(%s)', get_run_seed())),
            is_parallel => true);
    END IF;

    -- A recursive query gets no parallel plan, so the itemsets are divided into slices. Long itemsets get more slices, so that
    -- each slice stays in memory, and because a worker's output is blocked while the leader processes a slice.
    SELECT CASE WHEN should_parallelize(sum(2 ^ least(cardinality(item_ids), 30)) / 4)
                THEN count_processes_per_node() * least(8, ceil(avg(2 ^ least(cardinality(item_ids), 30)) / 20)) ELSE 1 END
    INTO v_slice_count FROM pg_temp.sqlmine_itemsets WHERE is_selected;
    PERFORM set_config('parallel_setup_cost', CASE v_slice_count WHEN 1 THEN '1e100' ELSE '100' END, true);
    RETURN write_rules(run, build_parallel_query(
        v_slice_count,
        build_rules_sql(run.options, run.source, render_sql(
            'generate_confident_rules({{seed}}, {{max_consequent:literal}}, {{min_confidence}}, {{slice_count}}, $1)',
            jsonb_build_object('seed', get_run_seed(), 'max_consequent', c_options.max_consequent,
                               'min_confidence', c_options.min_confidence, 'slice_count', v_slice_count)))
            || CASE WHEN c_options.top_k IS NULL THEN ' LIMIT ' || c_options.max_results + 1 ELSE '' END,
        render_sql(
            '{{group_columns}} antecedent {{item_array_type}}, consequent {{item_array_type}}, count bigint, support float8, '
            'confidence float8, lift float8, leverage float8, conviction float8, '
            'antecedent_count bigint, consequent_count bigint {{measure_columns}}',
            jsonb_build_object(
                'group_columns', render_columns((run.source).group_by, '{{name:identifier}} {{type}} {{collation}}, '),
                'measure_columns', render_columns(list_measure_columns(c_options), ', {{name}} {{type}}'),
                'item_array_type', v_item_array_type))),
        is_parallel => v_slice_count > 1);
END $$;
