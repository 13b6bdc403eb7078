"""Sample data, data generators, and a sample call of each public routine."""

import random

from tests.support import oracles

BASKET_COLUMNS = {"basket": "basket", "item": "item"}

# Taniar, Leung, Rahayu and Goel, High-Performance Parallel Database Processing and Grid Databases (2008), chapter 16.
TEXTBOOK_BASKETS = [
    ["bread", "cereal", "milk"],
    ["bread", "cheese", "coffee", "milk"],
    ["cereal", "cheese", "coffee", "milk"],
    ["cheese", "coffee", "milk"],
    ["bread", "sugar", "tea"],
]
TEXTBOOK_ITEMS = sorted({item for basket in TEXTBOOK_BASKETS for item in basket})
TEXTBOOK_ITEMSET_COUNTS = oracles.compute_frequent_itemsets(TEXTBOOK_BASKETS, min_count=2)
TEXTBOOK_CSV = "Order,Code,Name,Price\n" + "".join(
    f"{basket_id},{item},{item.title()},1.5\n" for basket_id, basket in enumerate(TEXTBOOK_BASKETS) for item in basket
)
TEXTBOOK_LONG_COLUMNS = {
    "Order ID": [basket_id for basket_id, basket in enumerate(TEXTBOOK_BASKETS) for _ in basket],
    "Product": [item for basket in TEXTBOOK_BASKETS for item in basket],
}
TEXTBOOK_ONE_HOT_COLUMNS = {item: [item in basket for basket in TEXTBOOK_BASKETS] for item in TEXTBOOK_ITEMS}

MARKUP_AND_FORMULA_ITEMS = ["</script><img src=x onerror=alert(1)>", "=1+1", "<b>&amp;", "{=A1}"]

# (child, parent) edges.
SMALL_TAXONOMY = [("a", "x"), ("b", "x")]


def generate_sparse_baskets(seed, basket_count=1500, item_count=2500):
    """Generate baskets of uniformly random items. 20% also contain a subset of one of 40 fixed itemsets."""
    rng = random.Random(seed)
    patterns = [rng.sample(range(item_count), rng.randint(2, 6)) for _ in range(40)]
    return [
        [item for item in rng.choice(patterns) if rng.random() < 0.7] * (rng.random() < 0.2)
        + [rng.randrange(item_count) for _ in range(rng.randint(1, 4))]
        for _ in range(basket_count)
    ]


def generate_dense_baskets(seed, item_count=9, basket_count=12):
    """Generate baskets that contain each item with probability 0.7."""
    rng = random.Random(seed)
    return [[item for item in "abcdefghijklmnopqrst"[:item_count] if rng.random() < 0.7] for _ in range(basket_count)]


def create_sample_table(database):
    """Create the table "source" from TEXTBOOK_BASKETS, with the columns that ROUTINE_CALLS requires."""
    rows = [
        (basket_id, item, item.title(), basket_id % 2, line_number, basket_id * 10 + line_number)
        for basket_id, basket in enumerate(TEXTBOOK_BASKETS)
        for line_number, item in enumerate(basket)
    ]
    columns = "basket integer, item text, name text, day integer, line_number integer, id integer"
    database.create_table("source", columns, rows)


def _build_call(routine, output=None, **options):
    output_options = {"output": output, "replace": True} if output else {}
    return lambda db, source: getattr(db, routine)(source=source, **output_options, **options)


SAMPLE_EVENT_COLUMNS = {"sequence": "basket", "ordered_by": "line_number", "item": "item"}
_POINT_OPTIONS = {"id": "id", "features": "basket,line_number", "eps": 1, "min_points": 2}
# Functions of (db, source), for the table of create_sample_table. Later calls read the results of earlier ones.
ROUTINE_CALLS = {
    "rules": _build_call("mine_rules", "r", **BASKET_COLUMNS, label="name", min_count=2),
    "apriori": _build_call("mine_itemsets", "a", **BASKET_COLUMNS, min_count=2, algorithm="apriori"),
    "partition": _build_call("mine_itemsets", "p", **BASKET_COLUMNS, min_count=2, algorithm="partition", partitions=2),
    "threshold_search": _build_call("mine_itemsets", "h", **BASKET_COLUMNS, top_k=3),
    "make_taxonomy": _build_call("make_taxonomy", "t", levels="item,day"),
    "taxonomy": _build_call("mine_rules", "g", **BASKET_COLUMNS, min_count=2, taxonomy="t_taxonomy"),
    "period": _build_call("mine_rules", "periodic", **BASKET_COLUMNS, min_count=2, period="day"),
    "refresh": lambda db, source: db.refresh("periodic"),
    "prepare": _build_call("prepare_baskets", "b", **BASKET_COLUMNS, label="name"),
    "prepared_rules": lambda db, source: db.mine_rules("b_prepared", "b", min_count=2, replace=True),
    "negative": _build_call("mine_negative_rules", "n", **BASKET_COLUMNS, label="name", min_count=1),
    "itemize": _build_call("itemize", "i", id="id", attributes="item,line_number", method="kmeans"),
    "itemize_with_stored_bins": _build_call("itemize", "j", id="id", bins_from="i_bins"),
    "related": _build_call("related_items", "l", **BASKET_COLUMNS, label="name"),
    "related_by_group": _build_call("related_items", "lg", **BASKET_COLUMNS, group_by="day", min_count=1),
    "values": _build_call(
        "mine_rules", "v", **BASKET_COLUMNS, value="line_number", customer="day", rank_by="value", top_k=3
    ),
    "substitutes": _build_call("find_substitutes", "u", **BASKET_COLUMNS, customer="day"),
    "compare": _build_call("compare", "c", **BASKET_COLUMNS, group_by="day", groups=[0, 1], min_count=1, max_q_value=1),
    "compare_by_customer": _build_call(
        "compare", "e", **BASKET_COLUMNS, group_by="day", groups=[0, 1], min_count=1, max_q_value=1, customer="basket"
    ),
    "bundles": _build_call("bundles", rules="r_rules", value="line_number"),
    "baskets": _build_call("rule_baskets", "r", antecedent="cheese", consequent="milk"),
    "recommendations": _build_call("recommend_baskets", "m", model="l_related", **BASKET_COLUMNS),
    "evaluate": _build_call("evaluate", model="r_rules", **BASKET_COLUMNS),
    "explain": _build_call("explain", **BASKET_COLUMNS, min_count=2),
    "sequences": _build_call("mine_sequences", "s", **SAMPLE_EVENT_COLUMNS, min_count=2, max_gap=2),
    "transitions": _build_call("count_transitions", "s", **SAMPLE_EVENT_COLUMNS, label="name"),
    "funnel": _build_call("compute_funnel", "s", **SAMPLE_EVENT_COLUMNS, steps=["cheese", "milk"]),
    "matches": _build_call("pattern_sequences", "s", pattern=[["coffee"], ["milk"]]),
    "segments": _build_call("find_segments", "w", target="item", attributes="day,line_number", holdout_fraction=0),
    "changes": _build_call(
        "compare_segments", "x", target="line_number", group_by="day", groups=[0, 1], holdout_fraction=0
    ),
    "dbscan": _build_call("dbscan", "d", **_POINT_OPTIONS),
    "dbdc": _build_call("dbscan", "b", **_POINT_OPTIONS, algorithm="dbdc"),
    "labels": _build_call("assign_clusters", "e", model="d_points", id="id"),
    "sketch": _build_call("sketch", id="id", value="line_number"),
}


def create_store_baskets(database, north_baskets, south_baskets):
    rows = [
        (store, basket_id, item)
        for store, baskets in (("N", north_baskets), ("S", south_baskets), ("W", ["w"] * 9))
        for basket_id, basket in enumerate(baskets)
        for item in basket or [None]
    ]
    database.create_table("source", "store text, basket int, item text", rows)


def call_all_routines(database, source="source"):
    return {name: call(database.db, source) for name, call in ROUTINE_CALLS.items()}
