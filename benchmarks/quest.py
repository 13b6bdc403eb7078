"""Synthetic baskets from a seeded generator modeled on IBM Quest (Agrawal and Srikant, 1994)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import psycopg

IntegerArray = npt.NDArray[np.int64]
_BASKETS_PER_CHUNK = 200_000
_COPY_ROW_DTYPE = np.dtype([("fields", ">i2"), ("size1", ">i4"), ("basket", ">i4"), ("size2", ">i4"), ("item", ">i4")])


@dataclass(frozen=True)
class Quest:
    row_count: int
    item_count: int = 1000
    basket_size: float = 10
    pattern_size: float = 4
    pattern_count: int = 2000
    skew: float = 0
    """Zipf exponent for sampling the patterns' items; 0 is uniform."""
    seed: int = 1

    def generate_chunks(self) -> Iterator[tuple[IntegerArray, IntegerArray]]:
        """Each basket samples patterns by weight, and retains their items at a per-pattern rate."""
        rng = np.random.default_rng(self.seed)
        item_weights = 1 / np.arange(1, self.item_count + 1) ** self.skew
        pattern_sizes = 1 + rng.poisson(self.pattern_size - 1, self.pattern_count)
        pattern_offsets = np.cumsum(pattern_sizes) - pattern_sizes
        pattern_items = rng.permutation(self.item_count)[
            rng.choice(self.item_count, pattern_sizes.sum(), p=item_weights / item_weights.sum())
        ]
        pattern_weights = rng.exponential(size=self.pattern_count)
        pattern_weights /= pattern_weights.sum()
        retention_rates = np.clip(rng.normal(0.75, 0.15, self.pattern_count), 0.1, 1)
        mean_patterns_per_basket = self.basket_size / (pattern_weights * pattern_sizes * retention_rates).sum()

        first_basket_id = generated_row_count = 0
        while generated_row_count < self.row_count:
            patterns_per_basket = 1 + rng.poisson(max(mean_patterns_per_basket - 1, 0), _BASKETS_PER_CHUNK)
            pattern_ids = rng.choice(self.pattern_count, patterns_per_basket.sum(), p=pattern_weights)
            lengths = pattern_sizes[pattern_ids]
            baskets = np.repeat(np.repeat(np.arange(_BASKETS_PER_CHUNK), patterns_per_basket), lengths)
            offsets = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
            items = pattern_items[np.repeat(pattern_offsets[pattern_ids], lengths) + offsets]
            retained_indexes = np.flatnonzero(
                rng.random(len(items)) < np.repeat(retention_rates[pattern_ids], lengths)
            )[: self.row_count - generated_row_count]
            yield baskets[retained_indexes] + first_basket_id, items[retained_indexes]
            first_basket_id += _BASKETS_PER_CHUNK
            generated_row_count += len(retained_indexes)


def copy_pairs(
    connection: psycopg.Connection[Any], table: str, chunks: Iterator[tuple[IntegerArray, IntegerArray]]
) -> None:
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)".encode()) as copy:
        copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8))
        for baskets, items in chunks:
            rows = np.empty(len(baskets), _COPY_ROW_DTYPE)
            rows["fields"], rows["size1"], rows["size2"], rows["basket"], rows["item"] = 2, 4, 4, baskets, items
            copy.write(rows.tobytes())
        copy.write(b"\xff\xff")
