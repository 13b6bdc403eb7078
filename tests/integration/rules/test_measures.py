import math

import numpy
import pytest
from scipy import stats

import sqlmine
from tests.support.samples import TEXTBOOK_BASKETS

CONTINGENCY_COUNTS = [
    (2, 3, 4, 5), (3, 3, 3, 5), (0, 3, 2, 5), (5, 5, 5, 5), (3, 3, 5, 5), (1, 1, 1, 20), (40, 300, 200, 1000),
    (900, 1000, 1000, 100_000), (10_300, 10**5, 10**7, 10**8),
]  # fmt: skip


@pytest.mark.parametrize("contingency_counts", CONTINGENCY_COUNTS)
@pytest.mark.filterwarnings("ignore")
def test_measures_match_scipy(single_node_database, contingency_counts):
    count, antecedent_count, consequent_count, basket_count = contingency_counts
    contingency_table = [
        [count, antecedent_count - count],
        [consequent_count - count, basket_count - antecedent_count - consequent_count + count],
    ]
    [actual] = single_node_database.execute("SELECT * FROM sqlmine.measures(%s, %s, %s, %s)", contingency_counts)
    odds_ratio, p_value = stats.fisher_exact(contingency_table, alternative="greater")
    assert actual.p_value == pytest.approx(p_value, rel=1e-6, abs=1e-300)
    assert actual.odds_ratio == pytest.approx(odds_ratio, nan_ok=True)
    chi_squared = (
        stats.chi2_contingency(contingency_table, correction=False).statistic
        if max(antecedent_count, consequent_count) < basket_count
        else math.nan
    )
    assert actual.chi_squared == pytest.approx(chi_squared, nan_ok=True)
    assert actual.phi == pytest.approx(
        math.copysign(
            math.sqrt(chi_squared / basket_count), count * basket_count - antecedent_count * consequent_count
        ),
        nan_ok=True,
    )


@pytest.mark.filterwarnings("ignore")
def test_measures_match_mlxtend(database):
    import pandas
    from mlxtend.frequent_patterns import apriori, association_rules

    baskets = [[*basket, "bag"] for basket in TEXTBOOK_BASKETS]
    data_frame = pandas.DataFrame([dict.fromkeys(basket, True) for basket in baskets]).notna()
    expected = association_rules(apriori(data_frame, 0.2, use_colnames=True), len(baskets), min_threshold=0)
    actual = {
        (frozenset(rule.antecedent), frozenset(rule.consequent)): rule
        for rule in database.mine_rules(baskets, min_count=1, min_confidence=0).measures
    }
    assert len(actual) == len(expected)
    mlxtend_names = {
        "jaccard": "jaccard",
        "kulczynski": "kulczynski",
        "certainty": "certainty",
        "zhang": "zhangs_metric",
        "lift": "lift",
        "leverage": "leverage",
        "conviction": "conviction",
    }
    for rule in expected.to_dict("records"):
        actual_measures = actual[rule["antecedents"], rule["consequents"]]._asdict()
        numpy.testing.assert_allclose(
            [actual_measures[name] for name in mlxtend_names],
            [rule[name] for name in mlxtend_names.values()],
            atol=1e-12,
        )


# From interestMeasure in R's arules 1.7.14.
# Its certainty is NaN where the consequent is in every basket; sqlmine returns 0, as mlxtend does.
@pytest.mark.parametrize(
    ("contingency_counts", "expected"),
    [
        ((2, 3, 4, 5), (0.4, 0.5773503, 0.5833333, 0.2, -0.6666667, 0, -0.4082483, 0.8333333, 1)),
        ((3, 3, 3, 5), (1, 1, 1, 0, 1, math.inf, 1, 5, 0.1)),
        ((2, 4, 2, 5), (0.5, 0.7071068, 0.75, 0.5, 0.1666667, math.inf, 0.4082483, 0.8333333, 0.6)),
        ((2, 2, 4, 5), (0.5, 0.7071068, 0.75, 0.5, 1, math.inf, 0.4082483, 0.8333333, 0.6)),
        ((4, 5, 4, 5), (0.8, 0.8944272, 0.9, 0.2, 0, math.nan, math.nan, math.nan, 1)),
    ],
)
def test_measures_match_arules(single_node_database, contingency_counts, expected):
    select_list = "jaccard, cosine, kulczynski, imbalance, certainty, odds_ratio, phi, chi_squared, p_value"
    [actual] = single_node_database.execute(
        f"SELECT {select_list} FROM sqlmine.measures(%s, %s, %s, %s)", contingency_counts
    )
    assert tuple(actual) == pytest.approx(expected, nan_ok=True)


def test_inconsistent_counts_are_rejected(single_node_database):
    with pytest.raises(sqlmine.InvalidOptionError, match="in that order"):
        single_node_database.execute("SELECT sqlmine.measures(5, 3, 4, 10)")


def test_conviction_is_infinite_at_full_confidence(single_node_database):
    assert {rule.conviction for rule in single_node_database.mine_rules(["ab", "ab", "c"], min_count=1).rules} == {
        math.inf
    }
