"""Early stopping and time limits."""

import json
import random
import time
from collections import Counter

import numpy as np
import pytest
from support.fake_server import VALID_TEMPLATE, is_thinking, make_reply, run_fake_server
from support.runs import finish_run, get_question_number, make_questions, save_questions, submit_grids, submit_run

from thinkworth.db import runs
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.runs.plan import plan_questions
from thinkworth.runner.runs.spec import TemplateChoice
from thinkworth.runner.service.runs.decisions import Extension
from thinkworth.runner.service.runs.lifecycle import ServerCredentials
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.statistics.betting import BettingTest
from thinkworth.runner.verdict.statistics.clustered_scores import ClusteredScores

pytestmark = pytest.mark.usefixtures("fast_worker")


def is_reply_correct(question_number, thinking):
    return random.Random(f"{question_number}{thinking}").random() < (0.9 if thinking else 0.55)


def make_responder(is_answer_correct, delay=lambda question_number, thinking: 0):
    def build_reply(body):
        time.sleep(0.004 + delay(question_number := get_question_number(body), thinking := is_thinking(body)))
        return make_reply(
            f"Answer: {4 if is_answer_correct(question_number, thinking) else 5}", "Let me see." * thinking
        )

    return build_reply


def detect_decisions(scores, checkpoints, margin=0.05):
    """Yield which runs are decided at each checkpoint. Each row of `scores` is one run in plan order."""
    for question_count in checkpoints:
        differences = scores[:, :question_count].ravel().astype(float)
        group_indexes = np.repeat(np.arange(len(scores)), question_count)
        test = BettingTest(
            ClusteredScores(
                len(scores), group_indexes, np.ones(len(differences)), differences.clip(0), (-differences).clip(0)
            ),
            0.05,
        )
        yield test.is_above(margin) | test.is_below(margin)


def compute_checkpoints(plan):
    return np.cumsum(np.bincount([entry.block for entry in plan])).tolist()


@pytest.mark.parametrize("delayed_replies", ["nothing", "what thinking fixes"])
def test_run_stops_at_first_decisive_block_regardless_of_reply_order(workspace, delayed_replies):
    def get_delay(question_number, thinking):
        return 0.15 * (
            delayed_replies != "nothing"
            and is_reply_correct(question_number, True) > is_reply_correct(question_number, False)
        )

    plan = plan_questions(make_questions(600), 0, can_stop_early=True)
    scores = np.array(
        [[is_reply_correct(entry.question, True) - is_reply_correct(entry.question, False) for entry in plan]]
    )
    checkpoints = compute_checkpoints(plan)
    expected = next(
        question_count
        for question_count, is_decided in zip(checkpoints, detect_decisions(scores, checkpoints), strict=True)
        if is_decided[0]
    )
    with run_fake_server(
        make_responder(is_reply_correct, get_delay), slots=2 if delayed_replies == "nothing" else 8
    ) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, count=600, until_decided=True))
    report = workspace.results.build_report(run_id)
    assert [(verdict.decision, verdict.questions) for verdict in report.verdicts] == [("switch", expected)]
    assert (report.run.status, "spared" in report.run.message) == ("finished", True)
    assert len(server.question_requests) < 1000 and "unfinished" not in report.next_steps


@pytest.mark.parametrize(("fix_rate", "break_rate"), [(0.05, 0), (0.15, 0.1), (0.3, 0.25)])
def test_early_stopping_false_positive_rate_is_at_most_alpha(fix_rate, break_rate):
    scores = np.random.default_rng(1).choice(
        [1, -1, 0], (1000, 500), p=[fix_rate, break_rate, 1 - fix_rate - break_rate]
    )
    checkpoints = compute_checkpoints(plan_questions(make_questions(500), 0, can_stop_early=True))
    assert 0 < np.any(list(detect_decisions(scores, checkpoints)), axis=0).mean() <= 0.05


def test_categories_stop_independently_without_biasing_overall_gain(workspace):
    def is_answer_correct(question_number, thinking):
        return thinking or question_number % 2 == 1

    set_id = save_questions(workspace, make_questions(700, ("sums", "lookups")))
    with run_fake_server(make_responder(is_answer_correct)) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, set_id=set_id, until_decided=True))
        overall_verdict, lookup_verdict, sum_verdict = (report := workspace.results.build_report(run_id)).verdicts
        assert (sum_verdict.decision, lookup_verdict.decision) == ("switch", "stay")
        assert sum_verdict.questions < 25 and 75 < lookup_verdict.questions < 200
        assert (overall_verdict.questions, overall_verdict.gain) == (
            sum_verdict.questions + lookup_verdict.questions,
            0.5,
        )
        assert (
            Counter(get_question_number(body) % 2 for body in server.question_requests)[0]
            < 2 * lookup_verdict.questions
        )

        imported_run_id = workspace.run_files.import_run(workspace.run_files.export_run(run_id))
        assert workspace.results.build_report(imported_run_id).verdicts == report.verdicts
        workspace.runs.resume_run(run_id, ServerCredentials())
        assert len(finish_run(workspace, run_id)) == 1400
    assert workspace.results.build_report(run_id).verdicts[0].questions == 700
    assert workspace.results.get_analysis_input(run_id).is_sequential


def test_run_stops_once_the_choice_is_safe_before_it_is_proven(workspace):
    with run_fake_server(make_responder(lambda question_number, thinking: question_number % 3)) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, count=300, max_expected_loss=0.0025))
    report = workspace.results.build_report(run_id)
    assert (report.leading.decision, report.recommendation.level, report.leading.questions) == ("undecided", "safe", 24)


def test_interleaved_templates_can_stop_early(workspace, stub_model):
    custom_template = TemplateChoice(name="ours", source="a test", text="{# a copy #}" + VALID_TEMPLATE.read_text())
    grid = Grid(models=[stub_model], templates=[TemplateChoice(), custom_template], thinking=["off"])
    run_id = submit_grids(workspace, [grid], save_questions(workspace, make_questions(1000)), until_decided=True)
    assert len(finish_run(workspace, run_id)) < 600
    assert [verdict.decision for verdict in workspace.results.build_report(run_id).verdicts] == ["stay"]
    assert json.loads(runs.get_run(workspace.store, run_id).stops).keys() == {"general"}


def test_until_decided_requires_two_configurations(workspace):
    with run_fake_server() as server, pytest.raises(ValueError, match="needs two configurations"):
        submit_run(workspace, server, thinking=["on"], until_decided=True)


def test_time_limit_verdict_uses_complete_blocks(workspace):
    with run_fake_server(make_responder(is_reply_correct, lambda question_number, thinking: 0.02)) as server:
        first_answers = finish_run(workspace, run_id := submit_run(workspace, server, count=2000, time_limit_s=1.5))
        report = workspace.results.build_report(run_id)
        assert (report.run.status, report.run.message) == ("finished", "It stopped at its time limit of 1.5 s.")
        assert report.verdicts[0].questions % 8 == 0 and workspace.results.get_analysis_input(run_id).is_sequential
        workspace.runs.resume_run(run_id, ServerCredentials())
        assert len(first_answers) < len(finish_run(workspace, run_id)) < 4000


@pytest.mark.parametrize(("long_reply_period", "should_stop"), [(1, True), (12, False)])
def test_latency_limit_stops_run_only_when_most_replies_exceed_it(workspace, long_reply_period, should_stop):
    def build_reply(body):
        word_count = 90 if get_question_number(body) % long_reply_period == 0 else 2
        return make_reply(
            f"Answer: {4 if is_reply_correct(get_question_number(body), False) else 5}",
            "hm " * word_count * is_thinking(body),
        )

    criteria = Criteria(margin=0, longest_wait_s=0.4)
    with run_fake_server(build_reply) as server:
        finish_run(workspace, submit_run(workspace, server, count=120, until_decided=True, criteria=criteria))
    (verdict,) = workspace.results.build_report(1).verdicts
    assert (verdict.reason, verdict.questions) == ("too_slow", 32 if should_stop else 120)


def test_extension_of_run_that_became_safe_in_last_block_asks_every_added_question(workspace):
    with run_fake_server(make_responder(lambda *_: True), speedup=100) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, count=64, limit=24, max_expected_loss=0.02))
        assert workspace.results.build_report(run_id).recommendation.level == "safe"
        workspace.decisions.extend_run(run_id, Extension(questions=40))
        finish_run(workspace, run_id)
    assert workspace.results.build_report(run_id).leading.questions == 64
