"""Choose a load test's user counts, sample sizes and share of the time limit."""

from collections.abc import Sequence

from thinkworth.runner.runs.load_levels import MAX_LEVELS, LoadLevel
from thinkworth.runner.runs.settings import MAX_USERS
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.verdict.load import LoadPoint, find_capacity
from thinkworth.runner.worker.load.closed_loop import LevelPlan

LOAD_TIME_SHARE = 1 / 3  # the share of a time limit that is reserved for the load test
# The level at the run's `users` decides the verdict, so it has a larger sample than the curve's other levels.
TEAM_WINDOW_SECONDS, TEAM_MIN_SAMPLES, TEAM_MAX_SAMPLES = 60, 4, 200
CURVE_WINDOW_SECONDS, CURVE_MIN_SAMPLES, CURVE_MAX_SAMPLES = 15, 2, 60
CURVE_SECONDS = 300  # per configuration; no further level starts after this total
MAX_USER_FACTOR, MIN_USER_CEILING = 4, 32
CAPACITY_RESOLUTION = 0.25  # bisection ends when the crossing is known to within this fraction


def get_answer_time_limit(spec: RunSpec) -> float | None:
    """Return the part of `spec.time_limit_s` that is not reserved for the load test."""
    return spec.time_limit_s and spec.time_limit_s * (1 - LOAD_TIME_SHARE if spec.users else 1)


def plan_level(spec: RunSpec, users: int) -> LevelPlan:
    window_s, min_samples, max_samples = CURVE_WINDOW_SECONDS, CURVE_MIN_SAMPLES, CURVE_MAX_SAMPLES
    if users == spec.users:
        window_s, min_samples, max_samples = TEAM_WINDOW_SECONDS, TEAM_MIN_SAMPLES, TEAM_MAX_SAMPLES
    return LevelPlan(users, spec.user_pause_s, max(users, min_samples), max(users, max_samples), window_s, spec.seed)


def choose_next_users(
    levels: Sequence[LoadLevel], curve: Sequence[LoadPoint], users: int, limit_s: float | None, *, is_managed: bool
) -> int | None:
    """Return the next user count of the curve, after the level at `users`. An attached server never gets more."""
    curve_seconds = sum(level.seconds for level in levels if level.users != users)
    if len(levels) >= MAX_LEVELS or curve_seconds >= CURVE_SECONDS or any(level.is_contended for level in levels):
        return None
    ceiling = min(MAX_USERS, max(MIN_USER_CEILING, MAX_USER_FACTOR * users)) if is_managed else users
    candidates = [1]
    if limit_s is not None:
        max_users, crossing = find_capacity(curve, limit_s)
        if crossing is None:
            candidates.append(min(2 * max_users, ceiling))
        elif max_users and crossing - max_users > max(1, CAPACITY_RESOLUTION * max_users):
            candidates.append(min(2 * max_users, (max_users + crossing) // 2))
    # The limit can change after the run, so the remaining time fills in the curve.
    candidates += [2**power for power in range(users.bit_length())]
    measured_counts = {level.users for level in levels}
    return next((count for count in candidates if count not in measured_counts), None)


def estimate_load_seconds(spec: RunSpec, answer_seconds: float) -> float:
    """Estimate one configuration's load test, given its machine time per answer at `spec.users`."""
    if spec.users is None:
        return 0
    plan = plan_level(spec, spec.users)
    sample_seconds = min(max(plan.window_s, plan.min_samples * answer_seconds), plan.max_samples * answer_seconds)
    team_seconds = sample_seconds + spec.users * answer_seconds  # warm-up and drain are about one round
    level_count = (spec.users - 1).bit_length() + (2 if spec.criteria.longest_wait_s else 0)
    level_seconds = min(CURVE_WINDOW_SECONDS, CURVE_MAX_SAMPLES * answer_seconds) + spec.users * answer_seconds
    return team_seconds + min(CURVE_SECONDS, level_count * level_seconds)
