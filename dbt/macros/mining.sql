{#- The model's SELECT becomes the view <model>__sqlmine_input, which the routine mines into <model>_rules and its other tables.
    The model is a view of one of them. -#}
{% materialization mining, adapter='postgres' %}
    {%- set meta = config.get('meta', {}) -%}
    {%- set routine = meta.get('routine', 'mine_rules') -%}
    {%- set model_view = this.incorporate(type='view') -%}
    {%- set source_view = sqlmine.get_result_table(this, '_sqlmine_input') -%}
    {{ run_hooks(pre_hooks, inside_transaction=False) }}
    {{ run_hooks(pre_hooks, inside_transaction=True) }}
    {% do drop_relation_if_exists(load_cached_relation(this)) %}
    {% call statement('main') %}
        DROP VIEW IF EXISTS {{ source_view }};
        CREATE VIEW {{ source_view }} AS {{ sql }}
        ;
        CALL sqlmine.{{ adapter.quote(routine) }}(
            source => {{ sqlmine.quote_value(source_view.include(database=false) | string) }},
            output => {{ sqlmine.quote_value(this.include(database=false) | string) }},
            {%- for name, value in meta.get('options', {}).items() %}
            {{ adapter.quote(name) }} => {{ sqlmine.quote_value(value) }},
            {%- endfor %}
            replace => true);
        CREATE VIEW {{ model_view }} AS TABLE {{ sqlmine.get_result_table(this, meta.get('table', 'rules')) }};
    {% endcall %}
    {% do apply_grants(model_view, config.get('grants'), should_revoke=false) %}
    {{ run_hooks(post_hooks, inside_transaction=True) }}
    {{ adapter.commit() }}
    {{ run_hooks(post_hooks, inside_transaction=False) }}
    {{ return({'relations': [model_view]}) }}
{% endmaterialization %}

{#- Another result table of a mining model, as in sqlmine.get_result_table(ref('market'), 'itemsets'). -#}
{% macro get_result_table(model_relation, kind) %}
    {{ return(model_relation.incorporate(path={'identifier': model_relation.identifier ~ '_' ~ kind})) }}
{% endmacro %}

{#- An untyped literal, so that the parameter determines the type. A list becomes an array. -#}
{% macro quote_value(value) %}
    {%- if value is sequence and value is not string and value is not mapping -%}
        {%- set elements = [] -%}
        {%- for element in value -%}
            {%- do elements.append('"' ~ (element | string | replace('\\', '\\\\') | replace('"', '\\"')) ~ '"') -%}
        {%- endfor -%}
        {%- set value = '{' ~ elements | join(',') ~ '}' -%}
    {%- endif -%}
    {{ return("E'" ~ (value | string | replace('\\', '\\\\') | replace("'", "''")) ~ "'") }}
{% endmacro %}
