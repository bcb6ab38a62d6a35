import json
import random

import pytest

from thinkworth.db import answers, runs
from thinkworth.db.tables import AnswerId
from thinkworth.runner.errors import UserError
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.review.candidates import DisputedAnswer
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest, OverrideRequest

PUMPS, CAPITAL, PRICE, VALVES = range(4)
NEW_PRICE = AcceptedAnswerRequest(question=PRICE, answer="1200", who="Mai")


def override_answers(workspace, run_id, answer_ids, outcome, author="Mai"):
    return workspace.review.override_outcomes(run_id, OverrideRequest(answers=answer_ids, outcome=outcome, who=author))


def test_identical_replies_are_grouped_without_reasoning(workspace, scored_run_id, get_outcomes):
    assert workspace.review.get_queue(scored_run_id) == {PUMPS: 2}
    (reply,) = workspace.review.list_unsure_replies(scored_run_id, PUMPS)
    assert "secret" not in repr(reply)
    assert "hidden" not in repr(reply)
    assert override_answers(workspace, scored_run_id, reply.answers, "correct") == 2
    assert get_outcomes(scored_run_id, "pumps") == [("correct", "person")] * 2
    assert workspace.review.get_queue(scored_run_id) == {}


def test_queue_order_is_independent_of_configuration(workspace, save_scored_run, reply_rows):
    records = [
        row | {"id": f"q{number}", "response": f"Shift {number}{'ab'[index]} is over.\n{row['response']}"}
        for number in range(30)
        for index, row in enumerate([reply_rows[0], reply_rows[0] | {"configuration": "on"}])
    ]
    queue = list(workspace.review.get_queue(run_id := save_scored_run(records)))
    assert queue != sorted(queue) == list(range(30))
    first_configurations = [
        workspace.review.list_unsure_replies(run_id, position)[0].answers[0].configuration for position in queue
    ]
    assert 7 < sum(first_configurations) < 23


def test_override_sequence_is_recorded_and_survives_rescoring(workspace, scored_run_id, get_outcomes):
    generator, answer_id = random.Random(3), AnswerId(1, CAPITAL, 0)
    current_override, expected_history = None, []
    for step in range(10):
        outcome = generator.choice(["correct", "wrong", None])
        assert override_answers(workspace, scored_run_id, [answer_id, answer_id], outcome, f"user {step}") == (
            outcome != current_override
        )
        if outcome != current_override:
            expected_history.insert(0, (f"user {step}", current_override or "wrong", outcome))
        current_override = outcome
        if generator.random() < 0.4:
            assert workspace.review.rescore_run(scored_run_id).changed == 0
        assert get_outcomes(scored_run_id, "capital")[1] == (
            current_override or "wrong",
            "person" if current_override else "rules",
        )
    history = workspace.review.list_answer_overrides(workspace.review.get_answer(scored_run_id, answer_id))
    assert [(override.who, override.previous, override.outcome) for override in history] == expected_history


@pytest.mark.parametrize(
    ("answer_id", "author", "message"),
    [
        (AnswerId(1, VALVES, 0), "Mai", "server error"),
        (AnswerId(2, 0, 0), "Mai", "no such"),
        (AnswerId(0, 0, 0), "M" * 101, "name"),
    ],
)
def test_rejected_override_changes_nothing(workspace, scored_run_id, answer_id, author, message):
    with pytest.raises(UserError, match=message):
        override_answers(workspace, scored_run_id, [AnswerId(0, CAPITAL, 0), answer_id], "wrong", author)
    assert workspace.review.list_overrides(scored_run_id) == []


def test_rescoring_counts_changed_outcomes(workspace, scored_run_id, get_outcomes):
    stale_replies = [
        reply.model_copy(update={"outcome": "wrong"}) for reply in answers.load_replies(workspace.store, scored_run_id)
    ]
    answers.replace_scores(workspace.store, stale_replies[0].run_id, stale_replies, SCORER_VERSION)
    override_answers(workspace, scored_run_id, [AnswerId(0, PUMPS, 0)], "correct")
    assert (
        workspace.review.rescore_run(scored_run_id).summary
        == "Rescored 7 answers: 3 outcomes changed. Kept 1 override."
    )
    assert get_outcomes(scored_run_id, "valves") == [("correct", "rules"), ("error", "rules")]


def test_accepted_answer_applies_to_all_runs_until_revoked(
    workspace, save_scored_run, reply_rows, scored_run_id, get_outcomes
):
    renamed_run_id = save_scored_run([row | {"id": "cost"} for row in reply_rows[4:6]])
    unrelated_run_id = save_scored_run([row | {"answer": "1000"} for row in reply_rows[4:6]])
    assert workspace.review.accept_answer(scored_run_id, NEW_PRICE).changed == 4
    later_run_id = save_scored_run(reply_rows[2:])
    for args in ((scored_run_id, "price"), (renamed_run_id, "cost"), (later_run_id, "price")):
        assert get_outcomes(*args) == [("correct", "rules")] * 2
    assert get_outcomes(unrelated_run_id, "price") == [("wrong", "rules")] * 2
    assert [
        (entry.id, entry.answer, entry.who) for entry in workspace.review.list_accepted_answers(renamed_run_id)
    ] == [("cost", "1200", "Mai")]

    assert workspace.review.revoke_answer(scored_run_id, NEW_PRICE).changed == 6
    assert get_outcomes(later_run_id, "price") == [("wrong", "rules")] * 2
    with pytest.raises(UserError, match="not an accepted answer"):
        workspace.review.revoke_answer(scored_run_id, NEW_PRICE.model_copy(update={"answer": "1100"}))


@pytest.mark.parametrize(
    ("answer", "message"), [("a lot", "not one number"), (" ", "empty"), ("1100", "already"), ("1" * 2001, "at most")]
)
def test_invalid_accepted_answer_is_rejected(workspace, scored_run_id, answer, message):
    with pytest.raises(UserError, match=message):
        workspace.review.accept_answer(scored_run_id, NEW_PRICE.model_copy(update={"answer": answer}))
    assert workspace.review.list_accepted_answers(scored_run_id) == []


def test_accepting_answer_is_rejected_while_question_is_pending(workspace, save_scored_run, reply_rows, scored_run_id):
    runs.update_run(workspace.store, save_scored_run(reply_rows[:5]), status="running")
    with pytest.raises(UserError, match="still asking"):
        workspace.review.accept_answer(scored_run_id, NEW_PRICE)
    assert (
        workspace.review.accept_answer(
            scored_run_id, AcceptedAnswerRequest(question=CAPITAL, answer="Lyon", who="Mai")
        ).changed
        == 2
    )


def test_confirming_expected_answer_resolves_dispute(workspace, save_scored_run, reply_rows, scored_run_id):
    assert workspace.review.list_disputed_answers(save_scored_run(reply_rows[::2])) == []
    (dispute,) = workspace.review.list_disputed_answers(scored_run_id)
    assert dispute.position == PRICE
    assert workspace.review.confirm_expected_answer(scored_run_id, PRICE, "Mai") == 2
    assert workspace.review.list_disputed_answers(scored_run_id) == []


def format_tool_call(city):
    return json.dumps({"name": "weather", "arguments": {"city": city}})


@pytest.mark.parametrize(
    ("fields", "replies", "has_consensus"),
    [
        ({"answer": "9"}, ["Answer: 1,200", "Answer: $1200"], True),
        ({"answer": "9"}, ["Answer: 5", "Answer: -5"], False),
        ({"answer": "9"}, ["Answer: 1.5", "Answer: 15"], False),
        ({"answer": "9"}, ["Answer: 5", ""], False),
        ({"answer": "9"}, ["Answer: 5", "Answer: 5", "Answer: 6"], False),
        ({"answer": "Paris"}, ["Answer: Lyon", "Answer: **lyon**."], True),
        ({"answer": "yes"}, ["Answer: No", "No, it is not."], True),
        ({"answer": "A", "choices": ["red", "green"]}, ["Answer: B", "Answer: green"], True),
        ({"answer": "^ok$", "type": "regex"}, ["a+b (c", "a+b (c"], True),
        ({"answer": '{"a": 1}'}, ['{"a": 2}', '```json\n{"a":2}\n```'], True),
        ({"answer": format_tool_call("Hue")}, [f"<tool_call>{format_tool_call('Hanoi')}</tool_call>"] * 2, True),
    ],
)
def test_disputes_compare_by_value_and_can_be_accepted(
    workspace, save_scored_run, get_outcomes, fields, replies, has_consensus
):
    question = {"id": "q", "question": "What does the log say?", **fields}
    run_id = save_scored_run(
        [question | {"configuration": f"c{number}", "response": text} for number, text in enumerate(replies)]
    )
    disputes = workspace.review.list_disputed_answers(run_id)
    assert [type(dispute) for dispute in disputes] == [DisputedAnswer] * has_consensus
    for dispute in disputes:
        workspace.review.accept_answer(
            run_id, AcceptedAnswerRequest(question=dispute.position, answer=dispute.answer, who="Mai")
        )
        assert get_outcomes(run_id, "q") == [("correct", "rules")] * 2
