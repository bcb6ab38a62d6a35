"""Measure a judge's agreement with people, and the correction of a real gap between two systems.

    python benchmarks/judge_agreement.py URL graded.jsonl preferences.jsonl --cache verdicts.jsonl

URL is a running llama-server. `graded.jsonl` is as for scorer_accuracy.py, with a `configuration` in each row. A row of
`preferences.jsonl` has `question`, `response_1`, `response_2` and `preferred` (1 or 2). The cache lets a run resume.
"""

import argparse
import hashlib
import json
from collections import defaultdict
from pathlib import Path
from statistics import mean

import httpx
import numpy as np
from judge_correction import compute_verdicts, measure_rates
from scorer_accuracy import GradedRow, Row, grade_row
from simulated_runs import Array, build_runs

from thinkworth.runner.judging import requests
from thinkworth.runner.questions.question import Question
from thinkworth.runner.verdict.statistics.label_sample import compute_sample_keys

TUNING_ROW_COUNT = 15  # the prompt was chosen on the first review rows, so agreement excludes them
GREEDY_FIELDS = {"temperature": 0, "max_tokens": 1024, "chat_template_kwargs": {"enable_thinking": False}}


class CachedJudge:
    def __init__(self, url: str, cache_path: Path) -> None:
        cache_path.touch()
        self._url, self._cache_path = url, cache_path
        self._contents = dict(map(json.loads, cache_path.read_text().splitlines()))

    def request_verdict(self, body: Row) -> bool:
        if (key := hashlib.sha256(json.dumps(body).encode()).hexdigest()) not in self._contents:
            response = httpx.post(f"{self._url}/v1/chat/completions", json=body | GREEDY_FIELDS, timeout=None)
            self._contents[key] = response.raise_for_status().json()["choices"][0]["message"]["content"]
            with self._cache_path.open("a") as file:
                print(json.dumps([key, self._contents[key]]), file=file)
        return bool(requests.parse_verdict(body, self._contents[key]))

    def grade_reply(self, row: Row) -> bool:
        question = Question(id=row["id"], question=row["question"], answers=tuple(row["answer"]))
        return self.request_verdict(requests.build_grading_request(question, requests.VisibleReply(row["response"])))

    def compare_replies(self, row: Row) -> requests.Winner:
        question = Question(id=row["id"], question=row["question"], answers=(), type="preference")
        replies = [requests.VisibleReply(row[name]) for name in ("response_1", "response_2")]
        bodies = (requests.build_preference_request(question, *order) for order in (replies, replies[::-1]))
        return requests.combine_orders(*map(self.request_verdict, bodies))


def report_preferences(judge: CachedJudge, rows: list[Row]) -> None:
    winners = [judge.compare_replies(row) for row in rows]
    agreed_count = sum(
        winner == ("first", "second")[int(row["preferred"]) - 1] for winner, row in zip(winners, rows, strict=True)
    )
    tie_count = winners.count("tie")
    print(
        f"{len(rows)} pairs: agreed on {agreed_count}, tied {tie_count}, opposed {len(rows) - agreed_count - tie_count}"
    )


def report_grades(judge: CachedJudge, rows: list[Row]) -> None:
    grades, labels = np.array([(judge.grade_reply(row), row["right"]) for row in rows]).T
    print(
        f"{len(rows)} review rows: agreed on {np.mean(grades == labels):.1%}; passed {grades[labels].mean():.1%} of "
        f"the right replies and {grades[~labels].mean():.1%} of the wrong ones; {labels.mean():.1%} are right"
    )


def resample_gap(rule_outcomes: Array, grades: Array, labels: Array, label_count: int, run_count: int = 1000) -> None:
    """Resample questions. `grades` is NaN where the rules decided; each array has the shape (2, questions)."""
    indexes = np.random.default_rng(0).integers(rule_outcomes.shape[1], size=(run_count, rule_outcomes.shape[1]))
    is_judged = np.isfinite(grades[:, indexes])
    is_in_frame = is_judged.any(axis=0)
    keys = np.where(is_in_frame, compute_sample_keys(np.arange(indexes.size), 0).reshape(indexes.shape), np.inf)
    is_labelled = is_judged & (keys.argsort(axis=1).argsort(axis=1) < label_count)
    judged_outcomes = np.where(is_judged, grades[:, indexes] == 1, rule_outcomes[:, indexes])
    columns = {"judge_correct": grades[:, indexes], "is_labelled": is_labelled, "is_preference": np.array(False)}
    columns["reply_hash"] = np.arange(2.0)[:, None, None]
    inputs = build_runs(np.where(is_labelled, labels[:, indexes], judged_outcomes), columns=columns)
    human_gap = labels[1].mean() - labels[0].mean()
    for name, analysis_input in (("corrected", inputs), ("judge alone", build_runs(judged_outcomes))):
        verdicts = compute_verdicts(analysis_input)
        gap, coverage = mean(verdict.gain or 0 for verdict in verdicts), measure_rates(verdicts, human_gap).coverage
        print(f"  {label_count} labels, {name}: gap {gap:+.1%}, covers the human {human_gap:+.1%} in {coverage:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("graded", type=Path)
    parser.add_argument("preferences", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=40, help="judge this many of the shortest pairs")
    parser.add_argument("--rows", type=int, default=200)
    args = parser.parse_args()
    judge = CachedJudge(args.url, args.cache)
    pairs = [json.loads(line) for line in args.preferences.read_text().splitlines()]
    pairs.sort(key=lambda row: len(row["question"] + row["response_1"] + row["response_2"]))
    report_preferences(judge, pairs[: args.pairs])

    all_rows = [grade_row(json.loads(line)) for line in args.graded.read_text().splitlines()]
    rows_by_system: dict[str, list[GradedRow]] = defaultdict(list)
    for graded_row in all_rows:
        rows_by_system[graded_row.row["configuration"]].append(graded_row)
    shortest, *_, longest = sorted(
        rows_by_system, key=lambda name: mean(len(row["response"]) for row, _ in rows_by_system[name])
    )
    review_rows = [row for row, score in all_rows if score.outcome == "review"]
    review_rows.sort(key=lambda row: row["configuration"] not in (shortest, longest))
    report_grades(judge, review_rows[TUNING_ROW_COUNT:][: args.rows])

    print(f"{longest} against {shortest}:")
    systems = [
        sorted(rows_by_system[name], key=lambda graded_row: graded_row.row["id"]) for name in (shortest, longest)
    ]
    rule_outcomes = np.array([[score.outcome == "correct" for _, score in rows] for rows in systems])
    labels = np.array([[row["right"] for row, _ in rows] for rows in systems])
    grades = np.array(
        [[judge.grade_reply(row) if score.outcome == "review" else np.nan for row, score in rows] for rows in systems]
    )
    for label_count in (30, 100):
        resample_gap(rule_outcomes, grades, labels, label_count)


if __name__ == "__main__":
    main()
