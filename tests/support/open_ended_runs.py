"""Store runs of open-ended questions, with a judge's grades."""

from thinkworth.db import preferences, reviews
from thinkworth.db.tables import AnswerId, AnswerRecord, Preference
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.runs.lifecycle import ScoredRun
from thinkworth.runner.worker.jobs.answer_records import apply_score, measure_text

CUT_OFF, ERROR = "<cut off>", "<error>"  # replies that stand for these outcomes
NAMES = ("quick-config", "thinking-config", "third-config", "fourth-config")


def make_answer(question, configuration, position, reply, repeat=0):
    answer = AnswerRecord(
        run_id=0, configuration=configuration, question=position, repeat=repeat, outcome="error", content=reply
    )
    if reply != ERROR:
        answer.finish_reason = "length" if reply == CUT_OFF else "stop"
        measure_text(answer)
        apply_score(answer, question)
    return answer


def store_open_ended_run(workspace, replies, answer_type="preference", question_fields=None, **settings):
    """Store a run. `replies` has one row per question, with one reply per configuration; None omits the answer."""
    fields = {"type": answer_type, "answers": () if answer_type == "preference" else ("Refund it.",)}
    questions = [
        Question(**{"id": f"q{index}", "question": f"Where is order {index}?"} | fields | (question_fields or {}))
        for index in range(len(replies))
    ]
    set_id = workspace.sets.save_set(NewSet(name="support", source="a test", questions=questions)).id
    configurations = [Configuration(name=name) for name in NAMES[: len(replies[0])]]
    spec = RunSpec(name="support", configurations=configurations, set_id=set_id, **settings)
    answers = [
        make_answer(questions[position], configuration, position, reply, repeat)
        for position, row in enumerate(replies)
        for configuration, reply in enumerate(row)
        for repeat in range(spec.repeats)
        if reply is not None
    ]
    return workspace.runs.save_scored_run(ScoredRun(spec=spec, answers=answers))


def list_grades(workspace, run_id):
    return [(row["outcome"], row["judged_by"]) for row in workspace.results.list_answers(run_id)]


def make_preference(comparison_id, winner, who="the-judge"):
    fields = preferences.ComparisonId(*comparison_id)._asdict()
    return Preference(run_id=0, **fields, by_model=who == "the-judge", winner=winner, who=who)


def store_judged_run(workspace, question_count, answer_type="preference", **settings):
    """Store a two-configuration run in which a judge favours the second configuration on every question."""
    replies = [[f"Brief {index}.", f"<think>secret plan</think>Detailed {index}."] for index in range(question_count)]
    run_id = store_open_ended_run(workspace, replies, answer_type, **settings)
    if answer_type == "preference":
        comparison_ids = preferences.list_open_comparisons(workspace.store, run_id, [(0, 1)])
        rows = [make_preference(comparison_id, "second") for comparison_id in comparison_ids]
        preferences.save_preferences(workspace.store, run_id, rows)
        return run_id
    for configuration, outcome in enumerate(("wrong", "correct")):
        answer_ids = [AnswerId(configuration, position, 0) for position in range(question_count)]
        reviews.add_overrides(workspace.store, run_id, answer_ids, outcome, "the-judge", by_model=True)
    return run_id
