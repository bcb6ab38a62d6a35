import json
from dataclasses import replace

import numpy as np
import pytest
from support.analysis_inputs import OUTCOME_CODES, build_input
from support.open_ended_runs import CUT_OFF, ERROR, NAMES, store_open_ended_run
from support.runs import finish_run, make_questions, save_questions, submit_grids

from thinkworth.db import answers
from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.service.results.field_table import build_field_table
from thinkworth.runner.service.results.fields import MAX_FIELDS, analyze_fields
from thinkworth.runner.worker.jobs.answer_records import apply_score

WEAK, STRONG = "+" * 50 + "-" * 50, "+" * 90 + "-" * 10


def analyze_codes(off_fields, on_fields, row_codes=None, **kwargs):
    """Analyze two configurations, each given as one outcome code per question for each field."""
    all_fields = {"off": off_fields, "on": on_fields}
    default_codes = "-" * len(next(iter(off_fields.values())))
    inputs = build_input(dict.fromkeys(all_fields, default_codes) | (row_codes or {}), **kwargs)
    texts = [
        json.dumps(dict(zip(fields, map(OUTCOME_CODES.get, codes), strict=True)))
        for fields in all_fields.values()
        for codes in zip(*fields.values(), strict=True)
    ]
    frame = inputs.answers.assign(field_outcomes=texts, schema_valid=np.nan)
    frame["field_outcomes"] = frame["field_outcomes"].mask(frame["outcome"] == "error")
    return analyze_fields(replace(inputs, answers=frame))


def test_summary_names_only_clear_effects():
    analysis = analyze_codes(
        {"total": WEAK, "team": STRONG, "due": WEAK, "summary": "?" * 100},
        {"total": STRONG, "team": WEAK, "due": "+" * 53 + "-" * 47, "summary": "+" * 60 + "?" * 40},
    )
    assert (
        analysis.summary
        == 'Thinking clearly helps "total", and clearly hurts "team". The rules cannot grade "summary".'
    )
    total, _, due, summary = build_field_table(analysis)
    assert (total["off"], total["on"], total["Gain"][:3], total["Gain"][-5:]) == ("50%", "90%", "+40", "helps")
    assert due["Gain"].startswith("+3 (-")
    assert (summary["off"], summary["on"], summary["Gain"]) == ("100% ungraded", "60% (40% ungraded)", "Ungraded")


@pytest.mark.parametrize(
    ("options", "extra_field_count", "effect"),
    [
        ({}, 0, "helps"),
        ({}, 30, "unclear"),
        ({"columns": {"passage": np.arange(100) // 10}}, 0, "unclear"),
        ({"is_sequential": True}, 0, "unclear"),
        ({"row_codes": {"off": "-" * 50 + "e" * 5 + "-" * 45}}, 0, "unclear"),
        ({"row_codes": {"off": "-" * 50 + "c" * 5 + "-" * 45}}, 0, "unclear"),
        ({"row_codes": {"off": "-" * 50 + "c" * 5 + "-" * 45}, "criteria": {"cap_is_limit": True}}, 0, "helps"),
    ],
)
def test_effect_allows_for_fields_passages_interim_analyses_and_unknown_outcomes(options, extra_field_count, effect):
    extra_fields = {f"extra {index}": WEAK for index in range(extra_field_count)}
    analysis = analyze_codes({"a": WEAK} | extra_fields, {"a": "+" * 56 + "-" * 44} | extra_fields, **options)
    assert analysis.by_path["a"].gains[0].effect == effect


@pytest.mark.parametrize("options", [{"block_sizes": [50, 60]}, {"balanced_blocks": 1, "categories": ["general", "x"]}])
def test_only_answers_that_the_verdict_counts_are_analyzed(options):
    analysis = analyze_codes({"a": WEAK}, {"a": STRONG}, columns={"block": np.arange(100) // 50}, **options)
    assert (analysis.by_path["a"].configurations["off"].answered, analysis.by_path["a"].gains[0].gain) == (50, 0)


def test_false_effects_are_rare_over_many_fields():
    rng, false_run_count = np.random.default_rng(0), 0
    for _ in range(10):
        sides = [{f"f{index}": rng.choice(["+", "-"], 60) for index in range(MAX_FIELDS + 1)} for _ in range(2)]
        analysis = analyze_codes(*sides)
        assert (len(analysis.by_path), analysis.omitted_count) == (MAX_FIELDS, 1)
        false_run_count += "clearly" in analysis.summary
    assert false_run_count <= 1  # without the correction, 9 of 10 runs are expected to claim an effect


def test_stored_run_reports_fields_and_keeps_them_when_rescored(workspace, scored_run_id):
    schema = {"properties": {"total": {"type": "number"}}}
    fields = {"answers": ('{"total": 5, "team": "it"}',), "response_format": {"type": "json_object", "schema": schema}}
    correct_reply = fields["answers"][0]
    replies = [[reply, correct_reply] for reply in ('{"total": "5", "team": "IT"}', CUT_OFF, ERROR, correct_reply)]
    run_id = store_open_ended_run(workspace, replies, "json", fields)
    rows = workspace.results.list_answers(run_id)
    assert (rows[0]["schema_valid"], json.loads(rows[0]["field_outcomes"])) == (
        False,
        {"total": "wrong", "team": "correct"},
    )
    table = build_field_table(analyze_fields(workspace.results.get_analysis_input(run_id)))
    assert [(row["Field"], row[NAMES[0]], row[NAMES[1]]) for row in table] == [
        ("Schema validity", "33%", "100%"),
        ("total", "33%", "100%"),
        ("team", "67%", "100%"),
    ]
    workspace.review.rescore_run(run_id)
    assert workspace.results.list_answers(run_id) == rows
    assert analyze_fields(workspace.results.get_analysis_input(scored_run_id)) is None


@pytest.mark.usefixtures("fast_worker")
def test_run_level_schema_applies_to_generated_reused_and_rescored_answers(workspace, stub_model):
    grid = Grid(models=[stub_model], thinking=["off"], response_schema={"type": "object"})  # the stub ignores it
    set_id = save_questions(workspace, make_questions(2))
    for reused_from in (None, 1):
        rows = finish_run(workspace, run_id := submit_grids(workspace, [grid], set_id))
        assert {(row["outcome"], row["schema_valid"], row["reused_from"]) for row in rows} == {
            ("wrong", False, reused_from)
        }
        workspace.review.rescore_run(run_id)
        assert workspace.results.list_answers(run_id, with_text=True) == rows
        [validity] = workspace.results.build_report(run_id).fields.schema_validity.configurations.values()
        assert (validity.answered, validity.accuracy) == (2, 0)


def test_ready_made_grade_survives_rescoring(workspace, scored_run_id, get_outcomes):
    question = workspace.sets.load_questions(workspace.runs.get_spec(scored_run_id).set_id)[3]
    answer = AnswerRecord(run_id=scored_run_id, configuration=1, question=3, repeat=0, outcome="error", grade=True)
    apply_score(answer, question)
    answers.add_answers(workspace.store, scored_run_id, [answer])
    workspace.review.rescore_run(scored_run_id)
    assert get_outcomes(scored_run_id, "valves") == [("correct", "rules"), ("correct", "file")]
