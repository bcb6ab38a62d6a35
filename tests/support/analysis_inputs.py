"""Builders of inputs for the statistical analysis."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from thinkworth.runner.findings import Finding
from thinkworth.runner.verdict.inputs import AnalysisInput, ConfigurationInfo, Criteria
from thinkworth.runner.verdict.statistics.answer_matrix import COSTS

OUTCOME_CODES = {"+": "correct", "-": "wrong", "?": "review", "c": "cut_off", "n": "no_answer", "e": "error", " ": None}
WEAK, STRONG = "+" * 55 + "-" * 45, "+" * 90 + "-" * 10
FAULT = (Finding(code="thinking-not-off", severity="fault", message="It thinks although thinking is off."),)


def build_input(outcomes, *, configurations=None, criteria=None, columns=None, costs=None, **kwargs):
    """Build an AnalysisInput. `outcomes` has one code per answer for each configuration; a space omits the row."""
    frames = []
    for name, codes in outcomes.items():
        frame = {"configuration": name, "question": np.arange(len(codes)), "repeat": 0, "category": "general"}
        frame |= {"block": 0, "answer_hash": 1}
        frame |= dict.fromkeys(COSTS, np.nan) | (costs or {}).get(name, {}) | (columns or {})
        frame = {"passage": frame["question"], **frame, "outcome": [OUTCOME_CODES[code] for code in codes]}
        frames.append(pd.DataFrame(frame).dropna(subset="outcome"))
    configurations = configurations or [ConfigurationInfo(name=name) for name in outcomes]
    return AnalysisInput(configurations, pd.concat(frames, ignore_index=True), Criteria(**(criteria or {})), **kwargs)


def build_judged_input(grades, labels, labelled_questions, **kwargs):
    """Build an input that a judge graded. `labels` replaces `grades` for `labelled_questions`."""
    inputs, labelled_answers = build_input(grades, judges=("judge",), **kwargs), build_input(labels).answers
    answers = inputs.answers.assign(
        is_labelled=inputs.answers["question"].isin(labelled_questions), is_preference=False
    )
    answers["judge_correct"] = (answers["outcome"] == "correct").astype(float)
    answers["outcome"] = answers["outcome"].mask(answers["is_labelled"], labelled_answers["outcome"])
    answers["reply_hash"] = answers["answer_chars"] = answers.index.astype(float)  # later configurations are longer
    return replace(inputs, answers=answers)


def make_outcomes(correct_count, error_count=0, total=200):
    return "+" * correct_count + "-" * (total - correct_count - error_count) + "e" * error_count


def build_grid(models=("m",), templates=("model",), modes=("off",)):
    return [
        ConfigurationInfo(name=f"{model}/{template}/{mode}", model=model, template=template, thinking=mode)
        for model, template, mode in itertools.product(models, templates, modes)
    ]


def build_named_configurations(*names):
    return [ConfigurationInfo(name=name) for name in names]
