"""A purchase order of three lines. Line a is postponed, line b changes in quantity, and line c has a discount."""

from typing import NamedTuple

from thinkworth.runner.questions.suite.facts import Facts, FormattedInt, Name
from thinkworth.runner.questions.suite.localization import Localization
from thinkworth.runner.questions.suite.seeded_random import SeededRandom

PAYMENT_DAYS = 30


class Line(NamedTuple):
    item: str
    supplier: str
    contact: Name
    price: FormattedInt
    fee: FormattedInt
    boxes: int
    first_boxes: int
    delivery: FormattedInt
    first_delivery: FormattedInt


def draw_facts(rng: SeededRandom, locale: Localization) -> Facts:
    today, days = locale.draw_dates(rng, 4)
    # Line a was due first and is postponed past another, so the original schedule never gives the first delivery.
    initial_date, *days = sorted(days)
    days = [days.pop(rng.choice((1, 2))), *rng.sample(days, 2)]
    # Even prices and multiples of five boxes make every discount an integer.
    box_counts, initial_box_count = rng.sample_with_error(range(15, 80, 5))
    prices = map(locale.make_money, rng.sample(range(12, 40, 2), 3))
    fees = [locale.make_money(fee) for fee in rng.sample(range(21, 70), 3)]
    items, suppliers = rng.sample(locale.words["items"], 3), rng.sample(locale.words["suppliers"], 3)
    contacts = locale.draw_names(rng, 3)
    a, b, c = map(Line, items, suppliers, contacts, prices, fees, box_counts, box_counts, days, days, strict=False)
    lines = a, b, c = a._replace(first_delivery=initial_date), b._replace(first_boxes=initial_box_count), c
    percent, number = rng.choice((10, 20, 30)), rng.choice(range(100, 1000))
    return Facts(
        {"a": a, "b": b, "c": c, "today": today, "number": number, "percent": percent, "terms": PAYMENT_DAYS},
        extraction=(
            {"price": a.price, "contact": b.contact},
            {"delivery": c.delivery, "contact_highest_fee": max(lines, key=lambda line: line.fee).contact},
            {"final_boxes": b.boxes, "final_delivery": a.delivery},
        ),
        cross_paragraph=(
            {"delivery_of_item": c.delivery, "contact_for_item": a.contact},
            {"boxes_of_contact": c.boxes, "contact_cheapest": min(lines, key=lambda line: line.price).contact},
            {
                "delivery_of_contact": a.delivery,
                "contact_most_boxes": max(lines, key=lambda line: line.boxes).contact,
                "contact_first_delivery": min(lines, key=lambda line: line.delivery).contact,
            },
        ),
        arithmetic=(
            {"goods_cost": locale.make_money(a.boxes * a.price), "total_fees": locale.make_money(sum(fees))},
            {
                "bill": locale.make_money(a.boxes * a.price + a.fee),
                "total_boxes": sum(box_counts),
                "payment_day": locale.make_date(b.delivery + PAYMENT_DAYS),
            },
            {
                "discounted_bill": locale.make_money(c.boxes * c.price * (100 - percent) // 100 + c.fee),
                "amended_bill": locale.make_money(b.boxes * b.price + b.fee),
                "days_to_delivery": a.delivery - today,
            },
        ),
    )
