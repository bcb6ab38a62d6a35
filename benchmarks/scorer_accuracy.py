"""Measure the scorer's agreement with graded replies.

    python benchmarks/scorer_accuracy.py graded.jsonl [more.jsonl …] [--math-verify] [--misses] [--tuning-only]

A row has `id`, `question`, `answer`, `response` and `right`, and may have `configuration`, `context`, `type`,
`choices`, `reasoning` and `finish_reason`. Questions are split into a tuning and a held-out half by the hash of
`id`. Only the held-out half estimates agreement on new replies.
"""

import argparse
import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.answer_types import infer_type
from thinkworth.runner.scoring.models import Reply, Score
from thinkworth.runner.scoring.scorer import score_reply

Row = dict[str, Any]

COLUMNS = ("agree", "review", "credited", "rejected", "labelled", "scored", "gap", "words")
LEGEND = """agree: on decided replies. credited: wrong replies scored correct. rejected: right replies scored wrong.
labelled, scored: accuracy by the file's labels and by the scorer. gap: their difference. words: median reply length."""


class GradedRow(NamedTuple):
    row: Row
    score: Score

    @property
    def matches_label(self) -> bool:
        return bool(self.row["right"]) == (self.score.outcome == "correct")


def get_split(row: Row) -> str:
    """Assign `row` to a split by ID hash. HardVerify-Math's -fn and -tn rows of one question share a split."""
    question_id = re.sub(r"-[ft]n$", "", str(row["id"]))
    return "held out" if hashlib.sha256(question_id.encode()).digest()[0] % 2 else "tuning"


def grade_row(row: Row) -> GradedRow:
    answers = tuple(map(str, row["answer"] if isinstance(row["answer"], list) else [row["answer"]]))
    choices = tuple(row.get("choices", ()))
    question = Question(
        id=str(row["id"]),
        context=row.get("context", ""),
        question=row["question"],
        answers=answers,
        choices=choices,
        type=row.get("type") or infer_type(row["question"], answers, choices),
    )
    return GradedRow(
        row, score_reply(question, Reply(row["response"], row.get("reasoning", ""), row.get("finish_reason")))
    )


def grade_with_math_verify(row: Row) -> GradedRow:
    """Grade with math-verify's defaults, adding the `$` delimiters that it requires around LaTeX."""
    from math_verify import parse, verify

    expected = row["answer"] if "$" in row["answer"] else f"${row['answer']}$"
    return GradedRow(row, Score("correct" if verify(parse(expected), parse(row["response"])) else "wrong", None, ""))


def compute_rate(graded_rows: list[GradedRow], predicate: Callable[[GradedRow], bool]) -> float:
    return sum(map(predicate, graded_rows)) / max(len(graded_rows), 1)


def format_summary(name: str, graded_rows: list[GradedRow]) -> str:
    decided_rows = [result for result in graded_rows if result.score.outcome != "review"]
    positive_rows = [result for result in graded_rows if result.row["right"]]
    negative_rows = [result for result in graded_rows if not result.row["right"]]
    label_accuracy, scorer_accuracy = (
        len(positive_rows) / len(graded_rows),
        compute_rate(graded_rows, lambda result: result.score.outcome == "correct"),
    )
    rates = [
        compute_rate(decided_rows, lambda result: result.matches_label),
        1 - len(decided_rows) / len(graded_rows),
        compute_rate(negative_rows, lambda result: result.score.outcome == "correct"),
        compute_rate(positive_rows, lambda result: result.score.outcome == "wrong"),
        label_accuracy,
        scorer_accuracy,
        label_accuracy - scorer_accuracy,
    ]
    word_count = median(len(result.row["response"].split()) for result in graded_rows)
    return f"{name:<22}{len(graded_rows):>6}" + "".join(f"{rate:>10.2%}" for rate in rates) + f"{word_count:>10.0f}"


def print_report(path: Path, arguments: argparse.Namespace) -> None:
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines if line.strip()]
    print(f"\n{path.name}\n{'':<22}{'rows':>6}" + "".join(f"{title:>10}" for title in COLUMNS))
    graded_rows = [grade_row(row) for row in rows if get_split(row) == "tuning" or not arguments.tuning_only]
    for split_name in ("tuning", "held out"):
        if not (subset := [result for result in graded_rows if get_split(result.row) == split_name]):
            continue
        print(format_summary(split_name, subset))
        for name in sorted({result.row["configuration"] for result in subset if "configuration" in result.row}):
            print(format_summary(f"  {name}", [result for result in subset if result.row.get("configuration") == name]))
        if arguments.math_verify:
            print(format_summary("  math-verify alone", [grade_with_math_verify(result.row) for result in subset]))
    print(format_summary("all", graded_rows))
    for result in graded_rows if arguments.misses else ():
        if get_split(result.row) == "tuning" and (not result.matches_label or result.score.outcome == "review"):
            row = result.row
            print(f"\n{row['id']} (right: {row['right']}): {result.score}\n  expected: {row['answer']}")
            print(f"  reply: {row['response']!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--math-verify", action="store_true", help="also grade with math-verify alone")
    parser.add_argument("--misses", action="store_true", help="list the tuning half's disagreements and reviews")
    parser.add_argument("--tuning-only", action="store_true", help="do not score the held-out half")
    parsed_arguments = parser.parse_args()
    print(LEGEND)
    for file in parsed_arguments.files:
        print_report(file, parsed_arguments)
