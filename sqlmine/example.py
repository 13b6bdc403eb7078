"""Generates synthetic retail orders from a seeded random number generator. No row describes a real sale."""

import csv
import random
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

COLUMNS = ("order_id", "day", "store", "customer", "product", "name", "quantity", "price")

# Correlated products. Each value is the probability that an order includes the product if its group is selected.
_PRODUCT_GROUPS = {
    "pasta night": {"spaghetti": 0.9, "tomato sauce": 0.8, "parmesan": 0.55, "basil": 0.3, "red wine": 0.3},
    "breakfast": {"cereal": 0.75, "milk": 0.9, "orange juice": 0.4, "bananas": 0.35},
    "baking": {"flour": 0.9, "sugar": 0.7, "butter": 0.65, "eggs": 0.7, "baking powder": 0.45},
    "barbecue": {"charcoal": 0.6, "sausages": 0.85, "buns": 0.8, "ketchup": 0.5, "beer": 0.6},
    "tacos": {"tortillas": 0.9, "salsa": 0.75, "avocados": 0.6, "limes": 0.4},
    "baby": {"nappies": 0.9, "wet wipes": 0.75, "baby food": 0.5},
    "coffee": {"ground coffee": 0.9, "coffee filters": 0.5, "milk": 0.4},
    "cocktails": {"gin": 0.85, "tonic water": 0.9, "limes": 0.5},
}
_STAPLES = (
    "bread", "milk", "bananas", "eggs", "apples", "yoghurt", "potatoes", "onions", "cheddar", "chicken", "rice", "tea",
    "chocolate", "crisps", "toilet paper", "carrots", "soap", "olive oil", "frozen peas", "honey", "batteries",
)  # fmt: skip
_STORES = ("Harbour", "Old Town", "Station")


def generate_order_lines(order_count: int = 5000, seed: int = 1) -> Iterator[tuple[object, ...]]:
    rng = random.Random(seed)
    product_names = sorted({*_STAPLES, *(name for products in _PRODUCT_GROUPS.values() for name in products)})
    product_by_name = {
        name: (f"P{100 + index}", round(rng.uniform(0.8, 9), 2)) for index, name in enumerate(product_names)
    }
    for order_index in range(order_count):
        store = rng.choice(_STORES)
        day = date(2026, 1, 1) + timedelta(days=order_index * 180 // order_count)
        customer = f"C{rng.randrange(order_count // 6 + 1):04}"
        basket = set(rng.choices(_STAPLES, [1 / (index + 2) for index in range(len(_STAPLES))], k=rng.randint(1, 5)))
        for group_name, products in _PRODUCT_GROUPS.items():
            if rng.random() < (0.2 if (store, group_name) == ("Harbour", "barbecue") else 0.08):
                basket |= {name for name, probability in products.items() if rng.random() < probability}
        for name in sorted(basket):
            product_id, price = product_by_name[name]
            yield 10000 + order_index, day, store, customer, product_id, name, rng.choice((1, 1, 1, 2, 3)), price


def write_example(path: Path) -> None:
    with path.open("x", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *generate_order_lines()])
