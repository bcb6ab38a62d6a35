"""A report of three incidents. Incident a is logged with the wrong time, and b with the wrong damage."""

from typing import NamedTuple

from thinkworth.runner.questions.suite.facts import Facts, FormattedInt, Name, make_time
from thinkworth.runner.questions.suite.localization import Localization
from thinkworth.runner.questions.suite.seeded_random import SeededRandom


class Incident(NamedTuple):
    event: str
    reporter: Name
    bay: Name
    reopened: FormattedInt
    stock: int
    reported: FormattedInt
    logged_time: FormattedInt
    damaged: int
    logged_damaged: int


def draw_facts(rng: SeededRandom, locale: Localization) -> Facts:
    today, _ = locale.draw_dates(rng, 0)
    (b_time, a_time, c_time), wrong_time = rng.sample_with_error(range(10 * 60, 7 * 60, -5))
    times = [make_time(a_time), make_time(b_time), make_time(c_time)]
    damages, wrong_damage = rng.sample_with_error(range(8, 45))
    reopen_times = map(make_time, rng.sample(range(10 * 60 + 30, 13 * 60, 5), 3))
    events, stocks = rng.sample(locale.words["events"], 3), rng.sample(range(60, 150), 3)
    reporters, bays = locale.draw_names(rng, 3), locale.draw_bays(rng)
    a, b, c = map(Incident, events, reporters, bays, reopen_times, stocks, times, times, damages, damages, strict=False)
    incidents = a, b, c = a._replace(logged_time=make_time(wrong_time)), b._replace(logged_damaged=wrong_damage), c
    value, deductible = locale.make_money(rng.choice(range(12, 40))), locale.make_money(rng.choice(range(110, 300, 10)))
    site = locale.draw_site(rng)
    return Facts(
        {"a": a, "b": b, "c": c, "site": site, "today": today, "value": value, "deductible": deductible},
        extraction=(
            {"reporter": c.reporter, "bay": b.bay},
            {"stock": a.stock, "bay_reopened_last": max(incidents, key=lambda row: row.reopened).bay},
            {"true_time": a.reported, "true_damage": b.damaged},
        ),
        cross_paragraph=(
            {"damage_of_event": c.damaged, "reopening_of_reporter": b.reopened},
            {
                "reporter_reopened_first": min(incidents, key=lambda row: row.reopened).reporter,
                "reporter_most_stock": max(incidents, key=lambda row: row.stock).reporter,
            },
            {
                "reporter_most_damage": max(incidents, key=lambda row: row.damaged).reporter,
                "damage_of_reporter": b.damaged,
                "reopening_of_earliest": min(incidents, key=lambda row: row.reported).reopened,
            },
        ),
        arithmetic=(
            {"undamaged": c.stock - c.damaged, "loss": locale.make_money(a.damaged * value)},
            {"minutes_closed": c.reopened - c.reported, "total_damaged": sum(damages)},
            {
                "payout": locale.make_money(sum(damages) * value - deductible),
                "true_minutes_closed": a.reopened - a.reported,
                "total_undamaged": sum(stocks) - sum(damages),
            },
        ),
    )
