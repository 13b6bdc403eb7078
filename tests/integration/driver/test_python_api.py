import psycopg
import pytest
import sqlalchemy

import sqlmine
from sqlmine import options
from tests.support.samples import TEXTBOOK_BASKETS

RULE_OPTIONS = {"basket": "basket", "item": "item", "min_support": 0.4, "min_confidence": 0.6}
OPTION_TYPES = {
    "mine_itemsets": options.ItemsetOptions,
    "mine_rules": options.RuleOptions,
    "explain": options.RuleOptions,
    "derive_rules": options.DeriveOptions,
    "mine_negative_rules": options.NegativeOptions,
    "mine_sequences": options.SequenceOptions,
    "pattern_sequences": options.PatternOptions,
    "dbscan": options.ClusterOptions,
    "suggest_eps": options.DensityOptions,
    "assign_clusters": options.AssignOptions,
    "sketch": options.SketchOptions,
    "make_taxonomy": options.TaxonomyOptions,
    "itemize": options.ItemizeOptions,
    "related_items": options.RelatedOptions,
    "compare": options.CompareOptions,
    "bundles": options.BundleOptions,
    "rule_baskets": options.RuleBasketOptions,
    "recommend_baskets": options.RecommendOptions,
    "evaluate": options.EvaluateOptions,
    "find_substitutes": options.SubstituteOptions,
    "count_transitions": options.TransitionOptions,
    "compute_funnel": options.FunnelOptions,
    "find_segments": options.SegmentOptions,
    "compare_segments": options.SegmentChangeOptions,
}


@pytest.fixture
def engine(single_node_database):
    single_node_database.create_baskets(TEXTBOOK_BASKETS)
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(single_node_database.dsn)
    )
    yield engine
    engine.dispose()


@pytest.mark.parametrize("routine", OPTION_TYPES)
def test_option_names_match_procedure_parameters(single_node_database, routine):
    parameter_names = single_node_database.fetch_value(
        "SELECT proargnames[:pronargs] FROM pg_proc WHERE pronamespace = 'sqlmine'::regnamespace AND proname = %s",
        [routine],
    )
    option_names = OPTION_TYPES[routine].__annotations__.keys() - options.SourceOptions.__annotations__.keys()
    assert set(parameter_names) - {"source", "output", "model", "rules"} == option_names


@pytest.mark.parametrize("should_commit", [False, True])
def test_caller_controls_psycopg_transaction(single_node_database, should_commit):
    single_node_database.create_baskets(TEXTBOOK_BASKETS)
    with psycopg.connect(single_node_database.dsn, row_factory=psycopg.rows.dict_row) as connection:
        with sqlmine.connect(connection) as db:
            assert len(list(db.mine_rules("source", "o", **RULE_OPTIONS).rules)) == 14
            with pytest.raises(sqlmine.OutputConflictError):
                db.mine_rules("source", "o", **RULE_OPTIONS)
        assert "o_rules" not in single_node_database.list_tables()
        connection.commit() if should_commit else connection.rollback()
    assert ("o_rules" in single_node_database.list_tables()) == should_commit


@pytest.mark.parametrize("should_commit", [False, True])
def test_caller_controls_sqlalchemy_transaction(single_node_database, engine, should_commit):
    with engine.connect() as connection:
        sqlmine.connect(connection).mine_rules("source", "o", **RULE_OPTIONS)
        connection.commit() if should_commit else connection.rollback()
    assert ("o_rules" in single_node_database.list_tables()) == should_commit


def test_engine_commits_and_result_tables_are_queryable(engine):
    with sqlmine.connect(engine) as db:
        rules = db.mine_rules("source", **RULE_OPTIONS).rules.table
        query = sqlalchemy.select(rules.c.antecedent).where(rules.c.consequent == ["milk"], rules.c.count.in_([3]))
        with engine.connect() as connection:
            assert len(connection.execute(query).all()) == 3
        assert len(db.execute(query)) == 3


@pytest.mark.parametrize("min_support", [0.4, 1])
def test_data_frames_contain_same_rows_as_table(single_node_database, min_support):
    single_node_database.create_baskets(
        [[*basket, 'a,"b"', "NULL", "日本茶\n"][: 9 if index else -3] for index, basket in enumerate(TEXTBOOK_BASKETS)]
    )
    result = single_node_database.mine_rules(min_support=min_support)
    for table in result.tables.values():
        rows = [tuple(row) for row in table]
        data_frame = table.to_pandas()
        assert list(data_frame.columns) == table.to_polars().columns == list(table.columns)
        assert table.to_polars().rows() == rows
        assert (
            list(data_frame.astype(object).where(data_frame.notna(), None).itertuples(index=False, name=None)) == rows
        )


def test_progress_is_reported_as_notices(single_node_database):
    single_node_database.mine_rules(TEXTBOOK_BASKETS, min_count=2, algorithm="apriori")
    assert "size 2: 5 of 10 candidates are frequent" in [notice.message for notice in single_node_database.notices]


def test_where_applies_to_table_and_query_sources(single_node_database):
    single_node_database.create_table("source", '"Basket" int, item text, "Quantity" int', [(1, "a%", 1), (1, "b", -1)])
    for source in ({"source": "source"}, {"source": None, "query": "SELECT * FROM source WHERE item LIKE '%';"}):
        result = single_node_database.mine_itemsets(**source, basket="Basket", where="Quantity > 0", min_count=1)
        assert [row.items for row in result.itemsets] == [["a%"]]
        assert result.run["source"].endswith("where Quantity > 0")


def test_a_result_in_last_run_raises_after_it_is_replaced(single_node_database):
    first_result = single_node_database.db.mine_rules(TEXTBOOK_BASKETS, "last_run", min_count=2)
    rules, measures, recommendations = (
        first_result.rules,
        first_result.measures,
        single_node_database.db.recommend(first_result, "milk"),
    )
    single_node_database.db.related_items(TEXTBOOK_BASKETS)
    assert len(rules) == first_result.run["tables"]["rules"]["rows"]
    second_result = single_node_database.db.mine_itemsets([["a"]], "last_run", min_count=1, replace=True)
    for read_result in (
        rules.to_pandas,
        measures.to_pandas,
        recommendations.to_pandas,
        first_result.report,
        lambda: single_node_database.db.bundles(first_result),
    ):
        with pytest.raises(sqlmine.UnusableResultError, match="has replaced this result"):
            read_result()
    assert len(second_result.itemsets) == 1


def test_result_is_accepted_wherever_a_name_is(single_node_database):
    db = single_node_database.db
    single_node_database.create_baskets(TEXTBOOK_BASKETS)
    itemsets = db.mine_itemsets(db.prepare_baskets("source", basket="basket", item="item"), min_count=2)
    rules = db.derive_rules(itemsets, min_confidence=0.6)
    del itemsets
    taxonomy = db.make_taxonomy(query="SELECT 'milk' AS item, 'dairy' AS category", levels=["item", "category"])
    named_result = single_node_database.mine_rules(min_count=2, taxonomy=taxonomy)
    assert len(rules.rules) == 14
    assert "category=dairy" in [row.item for row in named_result.items]
    named_result = single_node_database.mine_rules(min_count=2)
    assert len(db.rule_baskets(named_result, antecedent="cheese", consequent="coffee").baskets) == 3
    with pytest.raises(sqlmine.UnusableResultError, match="has no taxonomy table"):
        single_node_database.mine_rules(min_count=2, taxonomy=rules)
    db.drop_run(named_result)
    assert "o_rules" not in single_node_database.list_tables()
