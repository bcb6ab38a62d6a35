"""Scorer agreement with public graded replies, and with public expected answers in three languages."""

import json
from functools import cache

import pytest
from support.helpers import SHARED_DATA, needs_shared_data
from support.scoring_cases import get_outcome

from thinkworth.runner.scoring.models import Reply

pytestmark = needs_shared_data


def load_rows(path):
    with (SHARED_DATA / path).open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


@cache
def grade_dataset(name):
    results = []
    for row in load_rows(f"graded/{name}.jsonl"):
        reply = Reply(row["response"], row.get("reasoning", ""), row.get("finish_reason"))
        fields = {"type": row["type"]} if "type" in row else {}
        fields["choices"] = tuple(row.get("choices", ()))
        results.append((row, get_outcome(row["question"], row["answer"], reply, **fields)))
    return results


def compute_agreement(results):
    return sum(row["right"] == (outcome == "correct") for row, outcome in results) / len(results)


def test_all_adversarial_replies_match_labels():
    assert [row["id"] for row, outcome in grade_dataset("traps") if row["right"] != (outcome == "correct")] == []


def test_regression_replies_match_labels():
    for row, outcome in grade_dataset("misgraded"):
        if row["right"]:
            assert outcome == "correct" or (row.get("review_ok") and outcome == "review"), row["kind"]
        else:
            special_outcomes = {"sentence key contradicted": "review", "citation taken as a number": "no_answer"}
            assert outcome == special_outcomes.get(row["kind"], "wrong"), row["kind"]


def test_gsm8k_agreement_meets_threshold():
    assert compute_agreement(grade_dataset("gsm8k_solutions")) >= 0.995


def test_triviaqa_agreement_and_review_rate_meet_thresholds():
    results = grade_dataset("evouna_triviaqa")
    decided_results = [(row, outcome) for row, outcome in results if outcome != "review"]
    assert compute_agreement(decided_results) >= 0.98
    assert len(decided_results) / len(results) >= 0.93


def test_hardverify_agreement_meets_threshold():
    results = grade_dataset("hardverify_math")
    decided_results = [(row, outcome) for row, outcome in results if outcome != "review"]
    negative_outcomes = [outcome for row, outcome in results if not row["right"]]
    assert compute_agreement(decided_results) >= 0.93
    assert len(decided_results) / len(results) >= 0.75
    assert negative_outcomes.count("correct") / len(negative_outcomes) <= 0.01


def test_natural_questions_false_negative_rate_is_bounded():
    positive_outcomes = [outcome for row, outcome in grade_dataset("evouna_nq") if row["right"]]
    assert positive_outcomes.count("wrong") / len(positive_outcomes) <= 0.03


def test_accuracy_gap_is_independent_of_reply_length():
    """Typical reply length ranges from two words to a paragraph across the five systems."""
    gaps = []
    for system in ("fid", "gpt35", "chatgpt", "gpt4", "newbing"):
        system_results = [
            (row, outcome) for row, outcome in grade_dataset("evouna_triviaqa") if row["configuration"] == system
        ]
        gaps.append(sum(row["right"] - (outcome == "correct") for row, outcome in system_results) / len(system_results))
    assert max(gaps) - min(gaps) < 0.03


def test_solution_without_answer_label_is_scored():
    solutions = [(row["question"], *row["answer"].split("\n#### ")) for row in load_rows("questions/gsm8k_test.jsonl")]
    outcomes = [get_outcome(question, expected, solution) for question, solution, expected in solutions[1::4]]
    assert outcomes.count("correct") / len(outcomes) >= 0.97


@pytest.mark.parametrize(
    ("language", "reply"), [("en", "Answer: **{}**"), ("zh", "**答案：** {}。"), ("vi", "Đáp án: {}.")]
)
def test_every_xquad_answer_matches_itself(language, reply):
    articles = json.loads((SHARED_DATA / f"questions/xquad.{language}.json").read_text(encoding="utf-8"))["data"]
    cases = [
        (entry["question"], entry["answers"][0]["text"])
        for article in articles
        for paragraph in article["paragraphs"]
        for entry in paragraph["qas"]
    ]
    assert [
        expected for question, expected in cases if get_outcome(question, expected, reply.format(expected)) != "correct"
    ] == []
