import numpy as np
from support.analysis_inputs import build_input

from thinkworth.runner.verdict.analysis import analyze_run


def test_per_category_policy_is_on_frontier():
    category = list("abcde") * 40
    outcomes = {"off": "-++++" * 40, "on": "+++++" * 40}
    costs = {"off": {"completion_tokens": 10.0}, "on": {"completion_tokens": 510.0}}
    (policy,) = analyze_run(build_input(outcomes, costs=costs, columns={"category": category})).policies
    assert (policy.think_for, policy.accuracy, policy.gain, policy.completion_tokens) == (["a"], 1, 0.2, 110)
    assert policy.on_token_frontier


def test_policy_finds_no_gain_in_noise():
    rng = np.random.default_rng(0)
    outcomes = {name: rng.choice(["+", "-"], 4000) for name in ("off", "on")}
    (policy,) = analyze_run(build_input(outcomes, columns={"category": np.arange(4000) % 400})).policies
    assert abs(policy.gain) < 0.03  # without cross-validation, the gain would be 0.09
