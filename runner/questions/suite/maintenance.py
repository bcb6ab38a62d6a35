"""A maintenance log of three repairs. Job a was logged under the wrong mechanic, and job b with the wrong downtime."""

from typing import NamedTuple

from thinkworth.runner.questions.suite.facts import Facts, FormattedInt, Name, make_time
from thinkworth.runner.questions.suite.localization import Localization
from thinkworth.runner.questions.suite.seeded_random import SeededRandom


class Job(NamedTuple):
    machine: str
    bay: Name
    inspection: FormattedInt
    mechanic: Name
    logged_mechanic: Name
    start: FormattedInt
    minutes: int
    logged_minutes: int
    parts: int


def draw_facts(rng: SeededRandom, locale: Localization) -> Facts:
    today, inspections = locale.draw_dates(rng, 3)
    *names, wrong_name = locale.draw_names(rng, 4)
    minutes, wrong_minutes = rng.sample_with_error(range(25, 120, 5))
    # Start times are three hours apart, so that no jobs overlap and total downtime is unambiguous.
    start_times = [make_time(hour * 60 + rng.choice(range(5, 60, 5))) for hour in rng.sample((7, 10, 13), 3)]
    machines, parts = rng.sample(locale.words["machines"], 3), rng.sample(range(2, 10), 3)
    bays = locale.draw_bays(rng)
    a, b, c = map(Job, machines, bays, inspections, names, names, start_times, minutes, minutes, parts, strict=False)
    jobs = a, b, c = a._replace(logged_mechanic=wrong_name), b._replace(logged_minutes=wrong_minutes), c
    price, rate = locale.make_money(rng.choice(range(12, 40))), locale.make_money(rng.choice(range(3, 10)))
    first_due_job = min(jobs, key=lambda job: job.inspection)
    part = rng.choice(locale.words["parts"])
    site = locale.draw_site(rng)
    return Facts(
        {"a": a, "b": b, "c": c, "site": site, "today": today, "part": part, "price": price, "rate": rate},
        extraction=(
            {"bay": c.bay, "inspection": b.inspection},
            {"stop_time": c.start, "parts_used": b.parts, "bay_due_first": first_due_job.bay},
            {"true_person": a.mechanic, "true_minutes": b.minutes},
        ),
        cross_paragraph=(
            {"bay_of_person": c.bay, "inspection_of_person": b.inspection},
            {"stop_time_in_bay": b.start, "bay_of_most_parts": max(jobs, key=lambda job: job.parts).bay},
            {
                "person_in_bay": a.mechanic,
                "bay_down_longest": max(jobs, key=lambda job: job.minutes).bay,
                "person_due_first": first_due_job.mechanic,
            },
        ),
        arithmetic=(
            {"total_parts": sum(parts), "parts_cost": locale.make_money(c.parts * price)},
            {"restart_time": make_time(c.start + c.minutes), "total_parts_cost": locale.make_money(sum(parts) * price)},
            {
                "job_cost": locale.make_money(b.parts * price + b.minutes * rate),
                "total_downtime_cost": locale.make_money(sum(minutes) * rate),
                "restart_time_in_bay": make_time(b.start + b.minutes),
            },
        ),
    )
