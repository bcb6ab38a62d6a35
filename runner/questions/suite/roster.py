"""A week's roster of three teams. Team a gets a new leader; b and c swap bays, and members move from b to c."""

from typing import NamedTuple

from thinkworth.runner.questions.suite.facts import Facts, FormattedInt, Name, make_time
from thinkworth.runner.questions.suite.localization import Localization
from thinkworth.runner.questions.suite.seeded_random import SeededRandom


class Team(NamedTuple):
    """A team's initial state, before the roster changes."""

    name: str
    leader: Name
    size: int
    bay: Name
    shifts: int
    start: FormattedInt
    end: FormattedInt

    @property
    def hours(self) -> int:
        return (self.end - self.start) // 60


def draw_facts(rng: SeededRandom, locale: Localization) -> Facts:
    *leaders, new_leader = locale.draw_names(rng, 4)
    starts = [make_time(start) for start in rng.sample(range(6 * 60, 14 * 60, 30), 3)]
    ends = [make_time(start + hours * 60) for start, hours in zip(starts, rng.sample(range(5, 10), 3), strict=True)]
    names, team_sizes = rng.sample(locale.words["teams"], 3), rng.sample(range(7, 19), 3)
    bays, shift_counts = locale.draw_bays(rng), rng.sample(range(3, 7), 3)
    teams = a, b, c = tuple(map(Team, names, leaders, team_sizes, bays, shift_counts, starts, ends, strict=False))
    rate, meal = locale.make_money(rng.choice(range(21, 36))), locale.make_money(rng.choice(range(11, 20)))
    moved_count = rng.choice(range(2, 5))
    team_leaders = list(zip(teams, (new_leader, b.leader, c.leader), strict=True))
    changes = {"new_leader": new_leader, "moved": moved_count}
    return Facts(
        {"a": a, "b": b, "c": c, "site": locale.draw_site(rng), "rate": rate, "meal": meal, **changes},
        extraction=(
            {"start": c.start, "leader": b.leader},
            {"shifts": b.shifts, "end_in_bay": a.end},
            {"final_leader": new_leader, "end_of_last_starter": max(teams, key=lambda team: team.start).end},
        ),
        cross_paragraph=(
            {"start_of_leader": b.start, "leader_starting_at": c.leader},
            {"end_of_new_leader": a.end, "leader_most_shifts": max(team_leaders, key=lambda pair: pair[0].shifts)[1]},
            {"leader_in_swapped_bay": c.leader, "bay_of_leader": b.bay, "start_in_swapped_bay": c.start},
        ),
        arithmetic=(
            {"total_people": sum(team_sizes), "final_size": c.size + moved_count},
            {"weekly_hours": b.hours * b.shifts, "shift_pay": locale.make_money(c.hours * rate + meal)},
            {
                "weekly_pay": locale.make_money((c.hours * rate + meal) * c.shifts),
                "weekly_meals": locale.make_money((b.size - moved_count) * b.shifts * meal),
                "person_hours": (c.size + moved_count) * c.hours,
            },
        ),
    )
