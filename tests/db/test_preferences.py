import random
from itertools import combinations

from support.open_ended_runs import CUT_OFF, ERROR, list_grades, make_answer, make_preference, store_open_ended_run

from thinkworth.db import answers, preferences, reviews
from thinkworth.db.tables import AnswerId
from thinkworth.runner.runs.preference_pairs import list_preference_pairs


def test_user_preference_replaces_judge_preference_until_deleted(workspace):
    store, run_id = workspace.store, store_open_ended_run(workspace, [["One.", "Two."]])
    assert preferences.list_open_comparisons(store, run_id, [(0, 1)]) == [(0, 0, 0, 1)]
    preferences.save_preferences(store, run_id, [make_preference((0, 0, 0, 1), "first")])
    for winner, outcomes in (("second", ["wrong", "correct"]), ("tie", ["correct", "correct"])):
        preferences.save_preferences(store, run_id, [make_preference((0, 0, 0, 1), winner, "Mai")])
        assert list_grades(workspace, run_id) == [(outcome, "person") for outcome in outcomes]
    assert [row.winner for row in preferences.list_preferences(store, run_id, 0)] == ["first", "tie"]
    assert not preferences.list_open_comparisons(store, run_id, [(0, 1)], 0)
    preferences.delete_user_preferences(store, run_id, [(0, 0, 0, 1)])
    assert list_grades(workspace, run_id) == [("correct", "model"), ("wrong", "model")]
    preferences.delete_judge_preferences(store, run_id)
    assert list_grades(workspace, run_id) == [("review", "rules")] * 2


def test_later_answer_reverts_uncontested_outcome(workspace):
    run_id = store_open_ended_run(workspace, [["好的。", "<think>plan</think>\n好的。\n", None]])
    assert list_grades(workspace, run_id) == [("correct", "rules")] * 2
    answers.add_answers(workspace.store, run_id, [make_answer(workspace.review.get_question(run_id, 0), 2, 0, "No.")])
    preferences.refresh_outcomes(workspace.store, run_id)
    assert list_grades(workspace, run_id) == [("review", "rules")] * 3


def test_refresh_does_not_write_without_preference_questions(workspace, scored_run_id):
    revision = workspace.store.get_revision(scored_run_id)
    preferences.refresh_outcomes(workspace.store, scored_run_id)
    assert workspace.store.get_revision(scored_run_id) == revision


def test_outcomes_match_definition_on_random_runs(workspace):
    generator, store = random.Random(0), workspace.store
    texts = ["x" * 400 + "a", "x" * 400 + "b", "Short."]  # the first two differ only after `extracted` is truncated
    replies = [generator.choices([*texts, CUT_OFF, ERROR, ""], k=4) for _ in range(150)]
    run_id = store_open_ended_run(workspace, replies)
    pairs = list_preference_pairs(workspace.runs.get_spec(run_id))
    assert pairs == list(combinations(range(4), 2))[:3]
    comparison_ids = preferences.list_open_comparisons(store, run_id, pairs)
    assert comparison_ids == [
        (position, 0, first, second)
        for position, row in enumerate(replies)
        for first, second in pairs
        if len({row[first], row[second]} & set(texts)) == 2
    ]
    rows = [make_preference(entry, generator.choice(["first", "second", "tie"])) for entry in comparison_ids]
    preferences.save_preferences(store, run_id, rows, pairs)
    losers = {
        (row.question, getattr(row, {"first": "second", "second": "first"}.get(row.winner, "who"))) for row in rows
    }
    expected_outcomes = []
    for position, row in enumerate(replies):
        for configuration, reply in enumerate(row):
            opponents = {row[sum(pair) - configuration] for pair in pairs if configuration in pair} - {ERROR}
            outcome = "wrong" if (position, configuration) in losers else "correct" if opponents else "review"
            expected_outcomes.append({CUT_OFF: "cut_off", ERROR: "error", "": "no_answer"}.get(reply, outcome))
    for _ in range(2):
        assert [outcome for outcome, _ in list_grades(workspace, run_id)] == expected_outcomes
        preferences.refresh_outcomes(store, run_id, pairs)


def test_refresh_preserves_imported_model_grades(workspace):
    run_id = store_open_ended_run(workspace, [["One.", "Two."]])
    reviews.add_overrides(workspace.store, run_id, [AnswerId(0, 0, 0)], "wrong", "a grader", by_model=True)
    preferences.refresh_outcomes(workspace.store, run_id)
    assert list_grades(workspace, run_id) == [("wrong", "model"), ("review", "rules")]
    assert not preferences.list_open_comparisons(workspace.store, run_id, [(0, 1)])
