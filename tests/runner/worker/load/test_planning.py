"""The user counts and the requests of a load test."""

import pytest

from thinkworth.runner.runs.load_levels import LoadLevel, LoadSample
from thinkworth.runner.verdict.load import find_capacity
from thinkworth.runner.worker.load.percentiles import build_curve
from thinkworth.runner.worker.load.planning import CURVE_SECONDS, choose_next_users
from thinkworth.runner.worker.load.replay import add_nonce, count_shared_messages


def search_levels(users, limit_s, is_managed, seconds=1):
    """Return the levels measured on a server whose latency is 1 s per user."""
    levels, count = [], users
    while count:
        levels.append(LoadLevel(users=count, samples=[LoadSample(total_s=count)], seconds=seconds))
        count = choose_next_users(levels, build_curve(levels, ()), users, limit_s, is_managed=is_managed)
    return levels


@pytest.mark.parametrize("capacity", [0, 1, 3, 12, 19, 20, 33, 79])
def test_search_brackets_the_capacity(capacity):
    max_users, crossing = find_capacity(build_curve(search_levels(20, capacity + 0.5, True), ()), capacity + 0.5)
    assert 0.8 * capacity <= max_users <= capacity < crossing


@pytest.mark.parametrize("limit_s", [None, 1000])
def test_attached_server_never_gets_more_than_the_requested_users(limit_s):
    assert [level.users for level in search_levels(6, limit_s, False)] == [6, 1, 2, 4]


def test_curve_ends_when_its_time_is_spent():
    assert [level.users for level in search_levels(20, 1000, True, seconds=CURVE_SECONDS)] == [20, 1]


def make_body(*contents):
    roles = ["system"] * (len(contents) - 1) + ["user"]
    return {"messages": [{"role": role, "content": content} for role, content in zip(roles, contents, strict=True)]}


@pytest.mark.parametrize(
    ("bodies", "expected_index"),
    [
        ([make_body("rules", "a"), make_body("rules", "b")], 1),
        ([make_body("rules", "a")], 1),
        ([make_body("passage 1", "a"), make_body("passage 2", "a")], 0),
        ([make_body("rules", "a"), make_body("b")], 0),
        ([make_body([{"type": "text", "text": "a"}])], 0),
    ],
)
def test_nonce_follows_only_a_system_prompt_that_all_requests_share(bodies, expected_index):
    messages = add_nonce(bodies[0], count_shared_messages(bodies))["messages"]
    assert [index for index, message in enumerate(messages) if message != bodies[0]["messages"][index]] == [
        expected_index
    ]
