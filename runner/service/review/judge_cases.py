"""Select the replies that a judge grades or compares, and store its results."""

from collections import defaultdict

from thinkworth.db import judging, preferences, reviews, runs
from thinkworth.db.store import Store
from thinkworth.db.tables import ACTIVE_STATUSES, AnswerId, JudgeJob, Preference
from thinkworth.runner.judging.requests import VisibleReply
from thinkworth.runner.runs.preference_pairs import list_preference_pairs
from thinkworth.runner.runs.protocol import JudgeCase, JudgeUpdate
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.scoring.extraction.thinking import split_thinking


def list_cases(store: Store, run_id: int, spec: RunSpec) -> list[JudgeCase]:
    """Return the run's open cases in plan order, which is random but keeps a passage's questions adjacent."""
    comparisons = preferences.list_open_comparisons(store, run_id, list_preference_pairs(spec))
    comparable_replies: dict[AnswerId, VisibleReply] = {}
    identical_answers: dict[tuple[int, VisibleReply], list[AnswerId]] = defaultdict(list)
    for row in judging.load_gradable_replies(store, run_id):
        answer_id = AnswerId(row["configuration"], row["question"], row["repeat"])
        reply = VisibleReply(split_thinking(row["content"], row["starts_in_thinking"]).answer, row["tool_calls"])
        if row["is_preference"]:
            comparable_replies[answer_id] = reply
        else:
            identical_answers[answer_id.question, reply].append(answer_id)
    cases = [JudgeCase(answers=answer_ids, replies=[reply]) for (_, reply), answer_ids in identical_answers.items()]
    for question, repeat, *configurations in comparisons:
        answer_ids = [AnswerId(configuration, question, repeat) for configuration in configurations]
        replies = [comparable_replies[answer_id] for answer_id in answer_ids]
        cases.append(JudgeCase(answers=answer_ids, replies=replies))
    plan_indexes = {entry.question: index for index, entry in enumerate(runs.load_plan(store, run_id))}
    return sorted(cases, key=lambda case: plan_indexes[case.answers[0].question])


def save_update(store: Store, job: JudgeJob, spec: RunSpec, update: JudgeUpdate) -> None:
    """Store the verdicts, grades and preferences in `update`, and add them to the counts of `job`."""
    store.require_disk_space()
    judging.add_verdicts(store, update.verdicts)
    graded_ids: dict[str, list[AnswerId]] = {"correct": [], "wrong": []}
    rows = []
    for judgment in update.judgments:
        if judgment.result in graded_ids:
            graded_ids[judgment.result] += judgment.answers
            continue
        (first, question, repeat), (second, *_) = judgment.answers
        id_fields = preferences.ComparisonId(question, repeat, first, second)._asdict()
        rows.append(Preference(**id_fields, run_id=job.run_id, by_model=True, winner=judgment.result, who=job.judge))
    preferences.save_preferences(store, job.run_id, rows, list_preference_pairs(spec))
    added_counts = {"compared": len(rows), "unclear": update.unclear}
    for outcome, answer_ids in graded_ids.items():
        added_counts[outcome] = reviews.add_overrides(store, job.run_id, answer_ids, outcome, job.judge, by_model=True)
    totals = {name: getattr(job, name) + count for name, count in added_counts.items()}
    judging.update_job(store, job.run_id, ACTIVE_STATUSES, message=update.message, **totals)
