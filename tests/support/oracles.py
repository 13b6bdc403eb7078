"""Reference implementations: brute force, in exact arithmetic."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, combinations_with_replacement
from math import comb, inf


def to_fraction(number):
    return Fraction(str(number))


def generate_subsets(items, max_size=None):
    items = sorted(set(items))
    for size in range(1, min(len(items), max_size or len(items)) + 1):
        yield from combinations(items, size)


def count_subsets(baskets, max_size=None):
    return Counter(subset for basket in baskets for subset in generate_subsets(basket, max_size))


def compute_frequent_itemsets(baskets, min_support=0, min_count=1, max_size=None):
    threshold = max(min_count or 1, to_fraction(min_support or 0) * len(baskets))
    return {items: count for items, count in count_subsets(baskets, max_size).items() if count >= threshold}


def compute_rules(baskets, itemsets, min_confidence=0.5, min_lift=None, max_consequent=None):
    counts = count_subsets(baskets)
    rules = {}
    for items, count in itemsets.items():
        for consequent in generate_subsets(items, max_consequent):
            antecedent = tuple(item for item in items if item not in consequent)
            if not antecedent:
                continue
            confidence = Fraction(count, counts[antecedent])
            lift = confidence * len(baskets) / counts[consequent]
            if confidence >= to_fraction(min_confidence) and lift >= to_fraction(min_lift or 0):
                rules[antecedent, consequent] = (count, counts[antecedent], counts[consequent])
    return rules


def compute_constrained_itemsets(baskets, min_support=0, min_count=1, min_size=1, max_size=None, max_basket_size=None,
                                 must_contain=None, exclude=(), keep="all"):  # fmt: skip
    """Return the baskets after max_basket_size and exclude, and the itemsets that satisfy all constraints."""
    baskets = [set(basket) - set(exclude) for basket in baskets if len(set(basket)) <= (max_basket_size or 10**9)]
    itemsets = compute_frequent_itemsets(baskets, min_support, min_count, max_size)

    def is_dominated(items):
        superset_counts = [count for other, count in itemsets.items() if set(items) < set(other)]
        return {"all": False, "closed": itemsets[items] in superset_counts, "maximal": bool(superset_counts)}[keep]

    return baskets, {
        items: count
        for items, count in itemsets.items()
        if len(items) >= min_size and (not must_contain or set(must_contain) & set(items)) and not is_dominated(items)
    }


def select_top_k(patterns, k, get_count=lambda value: value):
    """Return the k patterns with the highest counts, including ties, or all patterns if k is None."""
    sorted_counts = sorted(map(get_count, patterns.values()), reverse=True)
    return {key: value for key, value in patterns.items() if not k or get_count(value) >= sorted_counts[:k][-1]}


def compute_fisher_p_value(count, antecedent_count, consequent_count, basket_count):
    combination_count = sum(
        comb(antecedent_count, overlap) * comb(basket_count - antecedent_count, consequent_count - overlap)
        for overlap in range(count, min(antecedent_count, consequent_count) + 1)
    )
    return Fraction(combination_count, comb(basket_count, consequent_count))


def compute_filtered_rules(baskets, itemsets, antecedent_in=None, consequent_in=None, non_redundant=False,
                           max_p_value=1, correction=None, **options):  # fmt: skip
    counts = count_subsets(baskets)

    def filter_by_items(rules):
        return {
            (antecedent, consequent): value
            for (antecedent, consequent), value in rules.items()
            if set(antecedent) <= set(antecedent_in or antecedent)
            and set(consequent) <= set(consequent_in or consequent)
        }

    def is_redundant(antecedent, consequent, confidence):
        proper_subsets = [subset for subset in generate_subsets(antecedent) if subset != antecedent]
        return any(
            Fraction(counts[tuple(sorted(subset + consequent))], counts[subset]) >= confidence
            for subset in proper_subsets
        )

    hypothesis_count = 1
    if correction:
        candidate_rules = compute_rules(baskets, itemsets, 0, None, options.get("max_consequent"))
        hypothesis_count = len(filter_by_items(candidate_rules))
    rules = filter_by_items(compute_rules(baskets, itemsets, **options))
    return {
        (antecedent, consequent): (count, antecedent_count, consequent_count)
        for (antecedent, consequent), (count, antecedent_count, consequent_count) in rules.items()
        if compute_fisher_p_value(count, antecedent_count, consequent_count, len(baskets)) * hypothesis_count
        <= to_fraction(max_p_value)
        and not (non_redundant and is_redundant(antecedent, consequent, Fraction(count, antecedent_count)))
    }


def compute_signed_strength(count, lift):
    return math.copysign(count * (math.log(lift) - 1 + 1 / lift), lift - 1)


def compute_related_items(baskets, per_item, min_count, rank_by):
    """Map each item to a list of (related item, co-occurrence count). The count is None for a fallback item."""
    counts = count_subsets(baskets, 2)
    items = sorted({item for basket in baskets for item in basket}, key=lambda item: (-counts[item,], item))
    related_by_item = {}
    for item in items:
        pair_counts = {other: counts[tuple(sorted((item, other)))] for other in items if other != item}
        scores = {
            other: {
                "confidence": count,
                "cosine": Fraction(count * count, counts[other,]),
                "lift": Fraction(count, counts[other,]),
                "strength": compute_signed_strength(count, count * len(baskets) / (counts[item,] * counts[other,])),
            }[rank_by]
            for other, count in pair_counts.items()
            if count >= min_count
        }
        ranked = [(other, pair_counts[other]) for other in sorted(scores, key=lambda other: (-scores[other], other))]
        related_by_item[item] = (ranked + [(other, None) for other in pair_counts if other not in scores])[:per_item]
    return {item: related_items for item, related_items in related_by_item.items() if related_items}


def get_ancestors(item, taxonomy):
    parents = {parent for child, parent in taxonomy if child == item}
    return parents.union(*(get_ancestors(parent, taxonomy) for parent in parents))


def extend_with_ancestors(basket, taxonomy):
    return set(basket).union(*(get_ancestors(item, taxonomy) for item in basket))


def contains_ancestor_pair(items, taxonomy):
    return any(get_ancestors(item, taxonomy) & set(items) for item in items)


def compute_negative_rules(baskets, min_count, min_confidence=0.95, max_lift=0.5, max_size=2):
    itemsets, rules = compute_frequent_itemsets(baskets, 0, min_count, max_size), {}
    for antecedent, antecedent_count in itemsets.items():
        for consequent, consequent_count in itemsets.items():
            count = sum(set(antecedent + consequent) <= set(basket) for basket in baskets)
            lift = Fraction(count * len(baskets), antecedent_count * consequent_count)
            if len(consequent) == 1 and consequent[0] not in antecedent and lift < 1:
                if Fraction(antecedent_count - count, antecedent_count) >= to_fraction(min_confidence):
                    rules[antecedent, consequent, "absence"] = count
                if count and lift <= to_fraction(max_lift):
                    rules[antecedent, consequent, "exception"] = count
    return rules


def generate_matches(events, pattern, min_gap=0, max_gap=inf, window_size=0, max_span=inf, contiguous=False):
    """Yield each match as GSP defines it, as a (start, end) for each element. events is a list of (time, item)."""
    times = sorted({time for time, _ in events})

    def generate_windows(element):
        for start, end in combinations_with_replacement(times, 2):
            if end - start <= window_size and set(element) <= {item for time, item in events if start <= time <= end}:
                yield start, end

    def can_follow(match, start, end):
        if not match:
            return end - start <= max_span
        is_adjacent = times.index(start) == times.index(match[-1][1]) + 1
        is_within_gaps = start - match[-1][1] > min_gap and end - match[-1][0] <= max_gap
        return is_within_gaps and end - match[0][0] <= max_span and (is_adjacent or not contiguous)

    def extend_match(match):
        if len(match) == len(pattern):
            yield match
            return
        for window in generate_windows(pattern[len(match)]):
            if can_follow(match, *window):
                yield from extend_match((*match, window))

    return extend_match(())


def contains_pattern(events, pattern, **constraints):
    return any(generate_matches(events, pattern, **constraints))


def split_sessions(sequences, session_gap):
    sessions = []
    for events in map(sorted, sequences):
        for index, event in enumerate(events):
            if not index or event[0] - events[index - 1][0] > (inf if session_gap is None else session_gap):
                sessions.append([])
            sessions[-1].append(event)
    return sessions


def generate_subpatterns(pattern, is_contiguous):
    """Yield the subsequences with one item fewer, or the contiguous ones as GSP defines them."""
    for index, element in enumerate(pattern):
        if len(element) > 1 or not is_contiguous or index in (0, len(pattern) - 1):
            for item in element:
                remainder = tuple(other for other in element if other != item)
                if subpattern := (*pattern[:index], *[remainder][: len(remainder)], *pattern[index + 1 :]):
                    yield subpattern


def list_all_subpatterns(pattern, is_contiguous):
    subpatterns, level = set(), {pattern}
    while level := {smaller for larger in level for smaller in generate_subpatterns(larger, is_contiguous)}:
        subpatterns |= level
    return subpatterns


def compute_sequential_patterns(sequences, min_count, max_size=inf, taxonomy=(), **constraints):
    """Search level by level: under any time constraints, each prefix of a frequent pattern is frequent."""
    sequences = [
        [(time, node) for time, item in events for node in extend_with_ancestors([item], taxonomy)]
        for events in sequences
    ]
    items = sorted({item for events in sequences for _, item in events})
    patterns, candidates, size = {}, [((item,),) for item in items], 1
    while candidates and size <= max_size:
        counts = {
            pattern: sum(contains_pattern(events, pattern, **constraints) for events in sequences)
            for pattern in candidates
        }
        frequent = {
            pattern: count
            for pattern, count in counts.items()
            if count >= min_count and not contains_ancestor_pair(pattern[-1], taxonomy)
        }
        patterns |= frequent
        candidates = [(*pattern, (item,)) for pattern in frequent for item in items]
        candidates += [
            (*pattern[:-1], (*pattern[-1], item)) for pattern in frequent for item in items if item > pattern[-1][-1]
        ]
        size += 1
    return patterns
