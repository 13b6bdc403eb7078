"""find_segments and compare_segments, against brute force and on planted and shuffled data."""

import itertools
import math
import random

import numpy
import pytest

import sqlmine
from tests.support.cli import run_cli

COLUMNS = "color text, flag boolean, level integer, score float8, period text, weight integer, target float8"


def generate_rows(seed, row_count, compute_target):
    rng, rows = random.Random(seed), []
    for _ in range(row_count):
        row = {
            "color": rng.choice(["red", "green", "blue", None]),
            "flag": rng.random() < 0.5,
            "level": rng.choice([1, 2, 3, 5, 8]),
            "score": rng.choice([-1.5, 0.1, 0.7, None]),
            "period": rng.choice("ab"),
            "weight": rng.choice([1, 2, 40]),
        }
        rows.append(row | {"target": float(compute_target(row, rng))})
    return rows


def create_source(database, rows):
    database.create_table("source", COLUMNS, [list(row.values()) for row in rows])


def find_segments(database, routine="find_segments", **options):
    options = {"target": "target", "attributes": ["color", "flag", "level", "score"]} | options
    return list(getattr(database.db, routine)("source", "o", replace=True, **options).segments)


def compare_segments(database, **options):
    return find_segments(database, "compare_segments", group_by="period", groups=["a", "b"], **options)


def generate_conjunction_masks(rows):
    conditions = []
    for name in ("color", "flag", "level", "score"):
        cells = [row[name] for row in rows]
        for value in set(cells):
            if value is None or name in ("color", "flag"):
                conditions.append(numpy.array([cell == value for cell in cells]))
            else:
                conditions.append(numpy.array([cell is not None and cell >= value for cell in cells]))
                conditions.append(numpy.array([cell is not None and cell < value for cell in cells]))
    for size in (1, 2, 3):
        yield from filter(numpy.any, map(numpy.logical_and.reduce, itertools.combinations(conditions, size)))


def fetch_mask(database, predicate):
    return numpy.array([row[0] for row in database.execute(f"SELECT ({predicate}) IS TRUE FROM source ORDER BY ctid")])


@pytest.mark.parametrize("seed", range(4))
def test_each_segment_is_optimal_among_uncovered_rows(database, seed):
    rows = generate_rows(seed, 80, lambda row, rng: rng.random() < 0.4 if seed % 2 else rng.gauss(5, 2))
    create_source(database, rows)
    options = [{}, {"direction": "low"}, {"weight": "weight", "direction": "low"}, {"weight": "weight"}][seed]
    targets = numpy.array([row["target"] for row in rows])
    weights = numpy.array([row["weight"] if "weight" in options else 1 for row in rows])
    baseline = numpy.average(targets, weights=weights)
    deviations = weights * (targets - baseline) * (-1 if "direction" in options else 1)
    masks, is_uncovered = list(generate_conjunction_masks(rows)), numpy.ones(len(rows), bool)

    def compute_quality(mask):
        return deviations[mask & is_uncovered].sum() / math.sqrt(weights[mask & is_uncovered].sum() or 1)

    segments = find_segments(database, holdout_fraction=0, top_k=3, **options)
    assert len(segments) == 3
    for segment in segments:
        mask = fetch_mask(database, segment.predicate)
        assert compute_quality(mask) == pytest.approx(max(map(compute_quality, masks)))
        assert (segment.count, segment.new_count) == (weights[mask].sum(), weights[mask & is_uncovered].sum())
        assert segment.mean == pytest.approx(numpy.average(targets[mask], weights=weights[mask]))
        assert segment.excess == pytest.approx(segment.count * (segment.mean - baseline))
        is_uncovered &= ~mask


@pytest.mark.parametrize("aggregate", ["sum", "mean"])
def test_first_change_is_optimal(database, aggregate):
    rows = generate_rows(7, 120, lambda row, rng: rng.gauss(3, 2))
    create_source(database, rows)
    targets, is_b = numpy.array([row["target"] for row in rows]), numpy.array([row["period"] == "b" for row in rows])
    compute = numpy.sum if aggregate == "sum" else numpy.mean

    def compute_quality(mask):
        if aggregate == "sum":
            residuals = (targets * (is_b - targets[is_b].sum() / targets.sum()))[mask]
            return abs(residuals.sum()) / math.sqrt((residuals**2).sum())
        if not (mask & is_b).any() or not (mask & ~is_b).any():
            return 0
        change = targets[mask & is_b].mean() - targets[mask & ~is_b].mean()
        return math.sqrt(mask.sum()) * abs(change - targets[is_b].mean() + targets[~is_b].mean())

    (segment,) = compare_segments(database, aggregate=aggregate, holdout_fraction=0, top_k=1)
    mask = fetch_mask(database, segment.predicate)
    assert compute_quality(mask) == pytest.approx(max(map(compute_quality, generate_conjunction_masks(rows))))
    value_a, value_b, rest_a, rest_b = (compute(targets[m & group]) for m in (mask, ~mask) for group in (~is_b, is_b))
    expected_change = value_a * (rest_b / rest_a - 1) if aggregate == "sum" else rest_b - rest_a
    assert segment[2:] == pytest.approx((value_a, value_b, value_b - value_a, expected_change))


def test_planted_segments_are_recovered_in_any_row_order(database):
    def compute_target(row, rng):
        return rng.random() < (
            0.8 if row["color"] == "red" and row["level"] >= 5 else 0.5 if row["score"] is None else 0.1
        )

    rows = generate_rows(1, 4000, compute_target)
    create_source(database, rows)
    segments = find_segments(database)
    assert {segment.predicate for segment in segments} == {"color = 'red' AND level >= 5", "score IS NULL"}
    create_source(database, rows[::-1])
    assert find_segments(database, partitions=1) == segments


@pytest.mark.parametrize("aggregate", ["sum", "mean"])
def test_planted_change_is_recovered(database, aggregate):
    def compute_target(row, rng):
        is_planted = row["period"] == "b" and row["color"] == "blue" and row["flag"]
        return rng.uniform(5, 15) * (1.2 if row["period"] == "b" else 1) * (0.2 if is_planted else 1)

    create_source(database, generate_rows(2, 6000, compute_target))
    segments = compare_segments(database, aggregate=aggregate)
    assert [segment.predicate for segment in segments] == ["color = 'blue' AND flag = true"]
    assert segments[0].change < 0 < segments[0].expected_change


@pytest.mark.parametrize("kind", ["rate", "heavy tail", "change"])
def test_shuffled_target_has_no_segments(single_node_database, kind):
    database, found_count = single_node_database, 0
    for seed in range(20):
        rows = generate_rows(
            seed, 600, lambda _, rng: rng.random() < 0.2 if kind == "rate" else rng.lognormvariate(0, 2)
        )
        create_source(database, rows)
        found_count += bool(compare_segments(database) if kind == "change" else find_segments(database))
    assert found_count <= 1
    assert "found no segment that the held-out rows confirm" in database.warnings


@pytest.mark.parametrize("options", [{}, {"weight": "weight"}])
def test_duplicates_and_weights_are_divided_between_search_and_holdout(database, options):
    counts = {("x", True): 300, ("x", False): 100, ("y", True): 100, ("y", False): 500}
    rows = [(*key, count) for key, count in counts.items() for _ in range(1 if options else count)]
    database.create_table("source", "color text, target boolean, weight integer", rows)
    (segment,) = find_segments(database, attributes="color", **options)
    assert (segment.predicate, segment.count, segment.mean, segment.baseline) == ("color = 'x'", 400, 0.75, 0.4)
    assert segment.p_value < 1e-9


@pytest.mark.parametrize(
    ("column_type", "value_sql"),
    [
        ("real", "n / 10.0"),
        ("float8", "CASE n WHEN 0 THEN '-Infinity' WHEN 99 THEN 'NaN' ELSE n / 7.0::float8 END"),
        ("money", "n * 1.25"),
        ("date", "date '2026-01-01' + n"),
        ("timestamptz", "timestamptz '2026-01-01 00:00+02' + n * interval '7 hours'"),
        ("time", "time '06:00' + n * interval '7 minutes'"),
        ("varchar(30)", "CASE WHEN n > 70 THEN $$'); DROP TABLE {{x}} b9 %s\\$$ ELSE n::text END"),
    ],
)
def test_predicate_selects_the_counted_rows(database, column_type, value_sql):
    database.execute(
        f'CREATE TABLE source AS SELECT ({value_sql})::{column_type} AS "a ""b"" {{{{c}}}}", n > 70 AS target '
        "FROM generate_series(0, 99) n, generate_series(1, 5)"
    )
    segment = find_segments(database, attributes=None)[0]
    assert database.execute(f"SELECT count(*), avg(target::int)::float8 FROM source WHERE {segment.predicate}") == [
        (segment.count, pytest.approx(segment.mean))
    ]
    assert segment.mean > 0.85


@pytest.mark.parametrize(
    ("target_sql", "weight_sql", "options", "message"),
    [
        ("1", "1", {}, 'target "target" is 1 in every row'),
        ("'a'::text", "1", {}, 'target "target" is a in every row'),
        ("NULL::integer", "1", {}, 'target "target" is NULL in every row'),
        ("CASE n WHEN 3 THEN 'Infinity' ELSE n::float8 END", "1", {}, 'target "target" contains Infinity'),
        ("n", "n - 3", {"weight": "weight"}, 'weight "weight" contains -2'),
        ("'v' || n % 2", "1", {"target_value": "v2"}, "target_value cannot be v2"),
        ("'v' || n", "1", {}, "target_value cannot be omitted"),
        ("n", "1", {"max_size": 6}, "max_size cannot be 6"),
    ],
)
def test_invalid_input_is_named(single_node_database, target_sql, weight_sql, options, message):
    database = single_node_database
    database.execute(
        f"CREATE TABLE source AS SELECT n % 3 AS a, {target_sql} AS target, {weight_sql} AS weight "
        "FROM generate_series(1, 30) n"
    )
    with pytest.raises(sqlmine.Error, match=message):
        find_segments(database, attributes=None, **options)


def test_file_needs_only_a_target(database, tmp_path):
    lines = ["customer_id,comment,plan,outcome code,outcome"]
    for index in range(600):
        outcome = "left" if index % 4 == 0 else "stayed"
        lines.append(f"{index * 7},note {index},{'basic' if index % 2 == 0 else 'pro'},{outcome[0]},{outcome}")
    (tmp_path / "churn.csv").write_text("\n".join(lines))
    process = run_cli("segments", tmp_path / "churn.csv", "--target", "outcome", "--dsn", database.dsn)
    assert 'skipped as ids or free text: "customer_id", "comment"' in process.stderr
    assert '"outcome code" nearly determines outcome' in process.stderr
    assert [line.split()[0] for line in process.stdout.splitlines()[2:4]] == ["left", "stayed"]


def test_column_that_determines_the_group_is_skipped(database):
    database.execute(
        "CREATE TABLE source AS SELECT n / 100 AS week, CASE WHEN n < 400 THEN 'a' ELSE 'b' END AS period, "
        "n % 2 AS store, 1 + n % 7 AS target FROM generate_series(0, 799) n"
    )
    assert compare_segments(database, attributes=None) == []
    assert 'skipped as determined by period: "week"' in database.warnings


@pytest.mark.parametrize("output", [None, "o"])
def test_rules_with_a_target_cover_every_class(database, output):
    rows = generate_rows(3, 2000, lambda row, rng: 0)
    for row in rows:
        row["period"] = "rare" if row["color"] == "red" and row["flag"] else "even" if row["level"] % 2 == 0 else "odd"
    create_source(database, rows)
    result = database.db.mine_rules("source", output, target="period", attributes=["color", "flag", "level"])
    assert {rule.consequent[0] for rule in result.rules} == {"period=rare", "period=even", "period=odd"}


def test_blocks_give_the_same_segments_as_single_cubes(database):
    database.execute(
        """CREATE TABLE source AS
           SELECT *, (a = 'v1' AND c >= 2 AND d IS NULL)::int + (b AND c < 1)::int + n % 11 / 10.0 AS target
           FROM (SELECT n, CASE WHEN n % 997 = 0 THEN n::text ELSE 'v' || n % 3 END AS a, n % 2 = 0 AS b, n % 5 AS c,
                        nullif(n % 7, 0) AS d FROM generate_series(1, 64000) n) attributes"""
    )
    options = {"attributes": ["a", "b", "c", "d"], "top_k": 2, "holdout_fraction": 0}
    segments = find_segments(database, **options)
    assert [segment.predicate for segment in segments] == ["b = true AND c < 1", "a = 'v1' AND c >= 2 AND d IS NULL"]
    database.execute("SET sqlmine.work_mem = '1MB'")
    assert [segment[:5] for segment in find_segments(database, **options)] == [segment[:5] for segment in segments]


@pytest.mark.parametrize("first_value_sql", ["0", "n % 7 - 3", "1e-200"])
def test_total_near_zero_is_compared_by_its_mean(database, first_value_sql):
    database.execute(
        "CREATE TABLE source AS SELECT n % 5 AS store_id, CASE WHEN n < 1000 THEN 'a' ELSE 'b' END AS period, "
        f"({first_value_sql})::float8 "
        "+ (n >= 1000)::int * CASE n % 5 WHEN 0 THEN 60 WHEN 1 THEN 15 ELSE 0 END AS target "
        "FROM generate_series(0, 1999) n"
    )
    segments = compare_segments(database, attributes=None, top_k=2)
    assert [(segment.predicate, round(segment.change)) for segment in segments] == [
        ("store_id = 0", 60),
        ("store_id = 1", 15),
    ]
    assert round(segments[1].expected_change) == 0
    with pytest.raises(sqlmine.InvalidOptionError, match="no relative change"):
        compare_segments(database, attributes=None, aggregate="sum")


@pytest.mark.parametrize("aggregate", [None, "sum", "mean"])
def test_bitmaps_give_the_same_segments_as_hashing(database, aggregate):
    def compute_target(row, rng):
        return rng.random() < (0.6 if row["color"] is None and row["level"] < 5 and row["period"] == "a" else 0.3)

    create_source(database, [row | {"weight": 1} for row in generate_rows(4, 9000, compute_target)])
    options = {"target": "target", "attributes": ["color", "flag", "level", "score"], "holdout_fraction": 0, "top_k": 4}
    if aggregate:
        options |= {"group_by": "period", "groups": ["a", "b"], "aggregate": aggregate}
    routine = database.db.compare_segments if aggregate else database.db.find_segments
    counted, hashed = routine("source", "counted", **options), routine("source", "hashed", weight="weight", **options)
    assert (counted.run["plan"]["uses_bitmaps"], hashed.run["plan"]["uses_bitmaps"]) == (True, False)
    assert len(counted.segments) == 4
    assert [tuple(row) for row in counted.segments] == [pytest.approx(tuple(row)) for row in hashed.segments]


def test_new_segment_expects_no_change_when_the_rest_falls(single_node_database):
    single_node_database.execute(
        "CREATE TABLE source AS SELECT CASE WHEN n < 1000 THEN 'a' ELSE 'b' END AS period, "
        "CASE WHEN n >= 1700 THEN 'new' ELSE 'old' END AS store, 5 + n % 3 AS target FROM generate_series(0, 1799) n"
    )
    segment = compare_segments(single_node_database, attributes="store")[0]
    assert (segment.predicate, str(segment.expected_change)) == ("store = 'new'", "0.0")
