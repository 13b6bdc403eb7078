"""Recognizes a column's role by its name."""

import re
from collections.abc import Iterable

_ID_PATTERN = "(id|no|nr|num|number|code)?"
_NAME_PATTERN = "(item|product|article)(name|description)"
_EVENT_PATTERN = "(activity|event|action|page)(name|type)?"
CUSTOMER_PATTERN = f"(member|customer|user|client|visitor){_ID_PATTERN}"
TIME_PATTERN = "[a-z]*(date|timestamp)|day|(event|date)?time"
LATITUDE_PATTERN, LONGITUDE_PATTERN = "lat|[a-z]*latitude", "lon|lng|long|[a-z]*longitude"
# The patterns from which each option's column is inferred, in order of precedence.
PATTERNS_BY_OPTION = {
    "basket": ("basket", f"(basket|order|invoice|transaction|txn|receipt|ticket|cart|bill|session){_ID_PATTERN}|tid"),
    "item": ("item", f"(item|product|article|stock(?=code)|sku)s?{_ID_PATTERN}", _NAME_PATTERN, _EVENT_PATTERN),
    "sequence": (f"sequence{_ID_PATTERN}", f"(case|trace){_ID_PATTERN}", CUSTOMER_PATTERN),
    "customer": (f"{CUSTOMER_PATTERN}|household{_ID_PATTERN}",),
    "ordered_by": ("orderedby", TIME_PATTERN),
    "label": (f"{_NAME_PATTERN}|name|description",),
}


def select_names(names: Iterable[str], *patterns: str) -> list[str]:
    """Return the names that match the first pattern that has a match, ignoring case and punctuation."""
    keys = {name: re.sub(r"[\W_]", "", name.casefold()) for name in names}
    return next(
        filter(None, ([name for name in keys if re.fullmatch(pattern, keys[name])] for pattern in patterns)), []
    )


def has_item_name(*names: str) -> bool:
    return bool(select_names(names, *PATTERNS_BY_OPTION["item"]))


def is_id_name(name: str) -> bool:
    return bool(select_names([name], CUSTOMER_PATTERN) or re.search(r"(?i)(^|[\W_])(id|no|nr|number)$", name))


def select_numbered_item_names(names: Iterable[str]) -> list[str]:
    """Return the names such as item1, item2 and item3, if there are at least two."""
    matches = select_names(names, r"(item|product|article)s?\d\d?")
    return matches if matches[1:] and select_names(matches[:1], r"\D+0?[01]") else []
