"""Conversion of result tables to dictionaries, with an assertion that no key is duplicated."""


def get_itemset_counts(result):
    """Map each itemset to its count."""
    rows = list(result.itemsets)
    counts = {tuple(row.items): row.count for row in rows}
    assert len(counts) == len(rows)
    return counts


def get_rule_counts(result):
    """Map each (antecedent, consequent) to (count, antecedent_count, consequent_count)."""
    rows = list(result.rules)
    counts = {
        (tuple(row.antecedent), tuple(row.consequent)): (row.count, row.antecedent_count, row.consequent_count)
        for row in rows
    }
    assert len(counts) == len(rows)
    return counts


def get_sorted_tables(result):
    return {kind: sorted(map(tuple, table), key=str) for kind, table in result.tables.items()}


def get_result_rows(results):
    return {
        (name, table_type): sorted(map(str, table))
        for name, result in results.items()
        for table_type, table in getattr(result, "tables", {"rows": result}).items()
        if table_type != "prepared"  # Its partitions depend on how the source was read.
    }
