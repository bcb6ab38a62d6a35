import random

import pytest
from starlette.testclient import TestClient
from support.open_ended_runs import CUT_OFF, ERROR, list_grades, make_answer, store_judged_run, store_open_ended_run

from thinkworth.db import reviews
from thinkworth.db.preferences import ComparisonId
from thinkworth.db.tables import AnswerId
from thinkworth.runner.api.app import add_routes, create_api
from thinkworth.runner.auth.roles import Actor, use_actor
from thinkworth.runner.errors import ConflictError, PermissionDeniedError, UserError
from thinkworth.runner.questions.question import Question
from thinkworth.runner.service.review import reservations
from thinkworth.runner.service.review.corrections import OverrideRequest
from thinkworth.runner.service.review.label_tasks import BlindedQuestion, LabelTask
from thinkworth.runner.service.review.labels import LabelRequest, LabelService
from thinkworth.runner.service.review.sample import PendingLabels
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.statistics.label_sample import compute_sample_keys


def get_label_service(workspace, name, role="editor"):
    return workspace.restrict_to_actor(lambda: Actor(name, name, role)).labels


def build_label_request(task):
    """Return the next label of a reviewer who accepts only the replies that start with "Brief"."""
    if task.kind == "pair":
        label = next((letter for letter, reply in zip("AB", task.replies, strict=True) if "Brief" in reply.text), "tie")
        return LabelRequest(question=task.position, replies=[reply.id for reply in task.replies], label=label)
    reply = next(reply for reply in task.replies if reply.pending_count)
    return LabelRequest(
        question=task.position, replies=[reply.id], label="correct" if "Brief" in reply.text else "wrong"
    )


def label_next_task(labels, run_id, source="sample"):
    if task := labels.serve_task(run_id, source):
        labels.save_label(run_id, source, build_label_request(task))
    return task


@pytest.mark.parametrize("answer_type", ["preference", "rubric"])
def test_sample_is_blind_ordered_and_undoable(workspace, answer_type):
    run_id, labels = store_judged_run(workspace, 3, answer_type, seed=7), get_label_service(workspace, "Mai")
    judge_grades = list_grades(workspace, run_id)
    tasks = list(iter(lambda: label_next_task(labels, run_id), None))
    assert list(dict.fromkeys(task.position for task in tasks)) == compute_sample_keys(range(3), 7).argsort().tolist()
    for hidden_text in ("secret plan", "config", "the-judge"):
        assert not any(hidden_text in task.model_dump_json() for task in tasks)
    assert list_grades(workspace, run_id) == [("correct", "person"), ("wrong", "person")] * 3
    assert labels.get_label_progress(run_id, "sample").counted == 3
    assert workspace.results.build_report(run_id).judging.labels == 3

    with pytest.raises(ConflictError, match="Binh has no label"):
        get_label_service(workspace, "Binh").undo_label(run_id, "sample")
    assert not labels.can_undo(run_id, "queue")
    assert [labels.undo_label(run_id, "sample") for _ in tasks] == [task.position for task in reversed(tasks)]
    assert list_grades(workspace, run_id) == judge_grades
    assert not labels.can_undo(run_id, "sample")
    assert labels.serve_task(run_id, "sample") == tasks[0]


def test_removing_an_override_restores_the_judge_grade_once(workspace):
    run_id, answer_id = store_open_ended_run(workspace, [["One.", "Two."]]), AnswerId(0, 0, 0)
    reviews.add_overrides(workspace.store, run_id, [answer_id], "wrong", "an imported grader", by_model=True)
    for outcome, expected_grade in [
        ("correct", ("correct", "person")),
        ("wrong", ("wrong", "person")),
        (None, ("wrong", "model")),
        (None, ("review", "rules")),
        ("correct", ("correct", "person")),
        (None, ("review", "rules")),
    ]:
        assert workspace.review.override_outcomes(run_id, OverrideRequest(answers=[answer_id], outcome=outcome)) == 1
        assert list_grades(workspace, run_id)[0] == expected_grade
    with pytest.raises(UserError, match="Compare its replies"):
        workspace.review.override_outcomes(run_id, OverrideRequest(answers=[AnswerId(1, 0, 0)], outcome="wrong"))


def test_label_routes_work_over_http(workspace):
    run_path, actor = f"/runs/{store_judged_run(workspace, 1)}", Actor("mai", "Mai", "editor")
    add_routes(api := create_api(), workspace)

    async def call_as_actor(*args):
        with use_actor(actor):
            await api(*args)

    client, sample_path = TestClient(call_as_actor), f"{run_path}/labels/sample"
    task = LabelTask.model_validate(client.post(f"{sample_path}/next").json())
    body = build_label_request(task).model_dump() | {"who": "Binh"}
    assert [client.post(sample_path, json=body).status_code for _ in range(2)] == [200, 409]
    assert (client.get(sample_path).json()["counted"], client.post(f"{sample_path}/next").json()) == (1, None)
    rows = client.get(f"{run_path}/preferences").json()
    assert [(row["who"], row["winner"]) for row in rows] == [("the-judge", "second"), ("Mai", "first")]
    assert client.post(f"{sample_path}/undo").json() == 0
    assert client.delete(f"{run_path}/preferences/by-model").is_success
    assert client.get(f"{run_path}/labels/queue").json()["pending_answers"] == 2
    assert [client.get(path).is_client_error for path in (f"{run_path}/labels/x", "/runs/9/labels/queue")] == [True] * 2

    actor = Actor("an", "An", "viewer")
    assert client.post(f"{run_path}/labels/queue/next").json()["kind"] == "pair"
    writes = [("POST", "labels/queue"), ("POST", "labels/queue/undo"), ("DELETE", "preferences/by-model")]
    assert {client.request(method, f"{run_path}/{path}", json=body).status_code for method, path in writes} == {403}


def test_side_is_independent_of_configuration_and_text():
    question, left_texts = Question(id="q", question="Why?", answers=(), type="preference"), []
    for position in range(400):
        answers = [make_answer(question, index, position, text) for index, text in enumerate(["No.", "A long reply."])]
        pending = PendingLabels([], [ComparisonId(position, 0, 0, 1)])
        left_texts.append(BlindedQuestion(position, question, answers, pending).build_task().replies[0].text)
    assert 170 < left_texts.count("No.") < 230


def test_reviewers_get_different_questions_and_gaps_are_served_first(workspace, monkeypatch):
    run_id = store_judged_run(workspace, 3)
    mai, binh, viewer = (
        get_label_service(workspace, "Mai"),
        get_label_service(workspace, "Binh"),
        get_label_service(workspace, "An", "viewer"),
    )
    first_task = viewer.serve_task(run_id, "sample")
    with pytest.raises(PermissionDeniedError):
        viewer.save_label(run_id, "sample", build_label_request(first_task))
    assert mai.serve_task(run_id, "sample") == first_task != label_next_task(binh, run_id)
    assert binh.get_label_progress(run_id, "sample").counted == 0
    assert workspace.results.build_report(run_id).judging.labels == 0
    monkeypatch.setattr(reservations, "RESERVATION_SECONDS", 0)
    assert mai.serve_task(run_id, "sample") == first_task == label_next_task(binh, run_id)
    assert binh.get_label_progress(run_id, "sample").counted == 2
    with pytest.raises(ConflictError):
        mai.save_label(run_id, "sample", build_label_request(first_task))
    with pytest.raises(UserError, match="fixed random order"):
        mai.serve_task(run_id, "sample", 3)
    with pytest.raises(UserError, match="has no reply 'x'"):
        mai.save_label(run_id, "sample", LabelRequest(question=0, replies=["x"], label="wrong"))


def test_identical_replies_are_served_last_and_counted_only_for_an_accuracy_floor(workspace):
    run_id = store_open_ended_run(workspace, [["Same.", "<think>plan</think>Same."], ["One.", "Two."]], "reference")
    assert not workspace.review.list_disputed_answers(run_id)
    answer_ids = [AnswerId(configuration, position, 0) for configuration in (0, 1) for position in (0, 1)]
    reviews.add_overrides(workspace.store, run_id, answer_ids, "correct", "the-judge", by_model=True)
    assert workspace.labels.get_label_progress(run_id, "sample").sample_size == 1
    assert [task.position for task in iter(lambda: label_next_task(workspace.labels, run_id), None)] == [1, 1, 0]
    assert workspace.labels.get_label_progress(run_id, "sample").counted == 1
    workspace.decisions.set_criteria(run_id, Criteria(accuracy_floor=0.5))
    assert workspace.labels.get_label_progress(run_id, "sample").sample_size == 2


@pytest.mark.parametrize(("answer_type", "configuration_count"), [("preference", 3), ("preference", 1), ("rubric", 2)])
def test_queue_grades_random_runs_without_a_judge(workspace, answer_type, configuration_count):
    generator, labels = random.Random(1), get_label_service(workspace, "Mai")
    texts = ["Brief.", "Detailed.", "<think>plan</think>Detailed.", "Other.", CUT_OFF]
    replies = [generator.choices(texts, k=configuration_count) for _ in range(2)] + [[ERROR] * configuration_count]
    run_id = store_open_ended_run(workspace, replies, answer_type, repeats=2)
    initial_grades = list_grades(workspace, run_id)
    while label_next_task(labels, run_id, "queue"):
        if generator.random() < 0.2:
            labels.undo_label(run_id, "queue")
        uncached_service = LabelService(workspace.store, workspace.runs, workspace.sets)
        assert labels.get_label_progress(run_id, "queue") == uncached_service.get_label_progress(run_id, "queue")
    rows = workspace.results.list_answers(run_id, with_text=True)
    assert "review" not in {row["outcome"] for row in rows}
    assert {row["outcome"] for row in rows if row["response"] == "Brief."} == {"correct"}
    while labels.can_undo(run_id, "queue"):
        labels.undo_label(run_id, "queue")
    assert list_grades(workspace, run_id) == initial_grades


def test_undone_judge_grade_is_not_sampled_after_a_user_grades_the_answer(workspace):
    run_id, answer_ids = store_judged_run(workspace, 1, "rubric"), [AnswerId(0, 0, 0), AnswerId(1, 0, 0)]
    for outcome in (None, "correct"):
        workspace.review.override_outcomes(run_id, OverrideRequest(answers=answer_ids, outcome=outcome))
    assert workspace.labels.get_label_progress(run_id, "sample").sample_size == 0
    assert workspace.results.build_report(run_id).judging is None
