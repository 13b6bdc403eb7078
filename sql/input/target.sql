-- Applies the target attribute of a source table that itemize wrote.

-- Whether item is a class of target: "target=value" or, for a boolean attribute, the attribute's name.
CREATE FUNCTION is_target_item(item text, target text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN item = target OR item ^@ (target || '=');

-- consequent_in defaults to the target's classes. Sets options.target if consequent_in contains only such classes.
CREATE FUNCTION apply_target_option(options options) RETURNS options
LANGUAGE plpgsql AS $$
DECLARE
    v_options options := options;
    v_bins_table regclass;
    v_target_items text[];
BEGIN
    IF v_options.routine NOT IN ('mine_rules', 'explain') OR get_declared_kind(v_options.source) IS DISTINCT FROM 'itemized' THEN
        RETURN options;
    END IF;
    v_bins_table := find_sibling_table(v_options.source, 'bins');
    v_options.target := get_result_options(v_options.source) ->> 'target';
    IF v_bins_table IS NOT NULL THEN
        EXECUTE format('SELECT min(attribute), array_agg(item) FROM %s WHERE is_target AND count > 0', v_bins_table)
        INTO v_options.target, v_target_items;
    ELSIF v_options.target IS NOT NULL THEN
        EXECUTE 'SELECT * FROM ' || read_as_caller(
            format('SELECT array_agg(DISTINCT item) FROM %s WHERE is_target_item(item, %L)', v_options.source, v_options.target),
            'target_items text[]')
        INTO v_target_items;
    END IF;
    IF v_options.consequent_in IS NULL AND v_target_items IS NOT NULL THEN
        v_options.consequent_in := v_target_items;
        PERFORM emit_warning(format(
            'consequent_in defaults to the target''s classes: %s; to get rules for a less frequent class, set consequent_in',
            format_name_list(v_target_items, 6)))
        WHERE NOT selects_significant_rules(options);
    END IF;
    RETURN CASE WHEN v_options.consequent_in <@ v_target_items THEN v_options ELSE options END;
END $$;
