"""Seeded inputs for benchmarks/features.py: files to import, and stored runs."""

import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from thinkworth.db import preferences, reviews
from thinkworth.db.tables import AnswerId, AnswerRecord, Preference
from thinkworth.runner.questions.question import AnswerType, Question
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.runs.lifecycle import ModelGrades, ScoredRun
from thinkworth.runner.service.workspace import Workspace
from thinkworth.runner.verdict.statistics.label_sample import compute_sample_keys

CONFIGURATIONS = ("off", "on", "128", "512", "2048")
LABELLED_QUESTION_COUNT = 50
_WORDS = (
    "parcel invoice depot courier pallet refund tariff customs label route driver scanner warehouse carton shipment "
    "delayed sealed weighed returned signed stacked damaged northern weekly spare heavy before after beside within"
)
_ORDER_TOOL = {
    "type": "function",
    "function": {
        "name": "find_order",
        "description": "Look up an order by its number.",
        "parameters": {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
    },
}


def generate_text(rng: random.Random, sentence_count: int) -> str:
    words = _WORDS.split()
    return " ".join(" ".join(rng.choices(words, k=9)).capitalize() + "." for _ in range(sentence_count))


def write_json_lines(path: Path, records: Iterable[dict]) -> Path:
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return path


def generate_math_rows(rng: random.Random, row_count: int) -> Iterator[dict]:
    """Yield two replies per question. Each is the expected answer, an equivalent form or a wrong value."""
    for index in range(row_count // 2):
        a, b, c = (rng.randrange(2, 60) for _ in range(3))
        expected, equivalent, wrong = rng.choice(
            [
                (rf"\frac{{{a}}}{{{b}}}\pi", rf"\dfrac{{{2 * a}\pi}}{{{2 * b}}}", rf"\frac{{{a + 1}\pi}}{{{b}}}"),
                (rf"{a}\sqrt{{{b}}}", rf"\sqrt{{{a * a * b}}}", rf"{a}\sqrt{{{b + 1}}}"),
                (f"(x+{a})(x-{b})", f"x^2{a - b:+}x-{a * b}", f"x^2+{a + b}x-{a * b}"),
                (rf"[{a}, \infty)", rf"x \geq {a}", rf"({a}, \infty)"),
                (rf"(\frac{{{a}}}{{2}}, -{b})", f"({a / 2}, -{b})", f"({a}, {b})"),
                (rf"{a}\sin({c}t)+{b}", rf"{b}+{a}\sin({c}t)", rf"{a}\cos({c}t)+{b}"),
                (f"y = {a}x + {b}", f"{a}x - y + {b} = 0", f"y = {a}x - {b}"),
                (rf"\frac{{{a}n}}{{n+{b}}}", rf"{a}-\frac{{{a * b}}}{{n+{b}}}", rf"\frac{{{a}n}}{{n-{b}}}"),
            ]
        )
        for name in CONFIGURATIONS[:2]:
            response = f"{generate_text(rng, 4)}\n\n$$\\boxed{{{rng.choice([expected, equivalent, wrong])}}}$$"
            question = f"Solve exercise {index} of the worksheet."
            yield {"id": index, "configuration": name, "question": question, "answer": expected, "response": response}


def generate_graded_rows(rng: random.Random, row_count: int) -> Iterator[dict]:
    for index in range(row_count // 2):
        fields = {"id": f"t{index}", "category": f"desk {index % 8}", "question": generate_text(rng, 2)}
        for position, name in enumerate(CONFIGURATIONS[:2]):
            tokens = rng.randrange(20, 80) * 8**position
            yield fields | {
                "configuration": name,
                "response": generate_text(rng, 3),
                "grade": rng.random() < 0.6 + 0.1 * position,
                "prompt_tokens": rng.randrange(30, 90),
                "completion_tokens": tokens,
                "latency_ms": round(tokens * rng.uniform(20, 30), 1),
            }


def write_parquet_file(path: Path, rng: random.Random, row_count: int) -> Path:
    """Write reading questions in SQuAD's layout, five on each passage."""
    passages = [generate_text(rng, 8) for _ in range(row_count // 5 + 1)]
    rows = [
        {
            "id": f"r{index}",
            "context": passages[index // 5],
            "question": f"What happened to {generate_text(rng, 1).lower()[:-1]}?",
            "answers": {"text": [" ".join(rng.choices(_WORDS.split(), k=2))], "answer_start": [rng.randrange(400)]},
        }
        for index in range(row_count)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def generate_logged_requests(rng: random.Random, request_count: int) -> Iterator[dict]:
    """Yield request and response pairs from conversations of one to four exchanges. A fifth of them have tools."""
    system = {"role": "system", "content": f"You are the assistant of a parcel service. {generate_text(rng, 6)}"}
    messages, session, tools = [system], 0, {}
    for index in range(request_count):
        if len(messages) > 2 * rng.randrange(1, 5):
            messages, session, tools = [system], session + 1, {"tools": [_ORDER_TOOL]} if rng.random() < 0.2 else {}
        messages = [*messages, {"role": "user", "content": generate_text(rng, 2)}]
        reply = {"role": "assistant", "content": generate_text(rng, 3)}
        yield {
            "request_id": f"req-{index}",
            "session_id": f"s-{session}",
            "request": {"model": "chat", "temperature": 0.7, "max_tokens": 512, "messages": messages, **tools},
            "response": {"choices": [{"index": 0, "message": reply, "finish_reason": "stop"}]},
        }
        messages = [*messages, reply]


def generate_inline_passage_rows(rng: random.Random, row_count: int) -> Iterator[dict]:
    """Yield graded rows whose question text contains a passage, which cluster detection must find."""
    passages = [generate_text(rng, 8) for _ in range(row_count // 8 + 1)]
    for index in range(row_count):
        question = f"Read the report.\n\n{passages[index // 8]}\n\nQuestion: {generate_text(rng, 1)[:-1]}?"
        yield {"id": f"p{index}", "question": question, "grade": rng.random() < 0.7}


def _store_run(workspace: Workspace, questions: list[Question], answers: list[AnswerRecord], **fields: object) -> int:
    set_id = workspace.sets.save_set(NewSet(name="generated", source="a benchmark", questions=questions)).id
    names = CONFIGURATIONS[: len(answers) // len(questions)]
    spec = RunSpec(name="generated", configurations=[Configuration(name=name) for name in names], set_id=set_id)
    return workspace.runs.save_scored_run(ScoredRun(spec=spec, answers=answers, **fields))


def _make_answer(configuration: int, question: int, content: str, **fields: object) -> AnswerRecord:
    fields = {"outcome": "review", "content": content, "answer_chars": len(content), "finish_reason": "stop"} | fields
    return AnswerRecord(run_id=0, configuration=configuration, question=question, repeat=0, **fields)


def store_math_run(workspace: Workspace, rng: random.Random, answer_count: int) -> int:
    """Store unscored replies, for rescoring."""
    rows = list(generate_math_rows(rng, answer_count))
    questions = [
        Question(id=str(row["id"]), question=row["question"], answers=(row["answer"],), type="expression")
        for row in rows[::2]
    ]
    answers = [_make_answer(index % 2, index // 2, row["response"]) for index, row in enumerate(rows)]
    return _store_run(workspace, questions, answers)


def _generate_run(
    rng: random.Random, answer_count: int, configuration_count: int, answer_type: AnswerType, category_count: int = 4
) -> tuple[list[Question], list[AnswerRecord]]:
    questions = [
        Question(
            id=f"q{index}",
            category=f"desk {rng.randrange(category_count)}",
            question=generate_text(rng, 2),
            answers=() if answer_type == "preference" else (generate_text(rng, 1),),
            type=answer_type,
            group=f"customer {index // 3}",
        )
        for index in range(answer_count // configuration_count)
    ]
    answers = []
    for question in range(len(questions)):
        for configuration in range(configuration_count):
            tokens = rng.randrange(20, 80) * (1 + 3 * configuration)
            fields = {"completion_tokens": tokens, "total_ms": tokens * rng.uniform(20, 30)}
            if answer_type == "text":
                fields["outcome"] = "correct" if rng.random() < 0.6 + 0.03 * configuration else "wrong"
            answers.append(_make_answer(configuration, question, generate_text(rng, 3), **fields))
    return questions, answers


def store_ungraded_run(workspace: Workspace, rng: random.Random, answer_count: int) -> int:
    return _store_run(workspace, *_generate_run(rng, answer_count, 2, "reference"))


def store_scored_run(workspace: Workspace, rng: random.Random, answer_count: int) -> int:
    """Store five configurations, with one category for every 100 answers."""
    return _store_run(workspace, *_generate_run(rng, answer_count, 5, "text", max(answer_count // 100, 1)))


def store_judged_run(workspace: Workspace, rng: random.Random, answer_count: int) -> int:
    """Store five configurations that a judge graded, with labels for the start of the sample."""
    questions, answers = _generate_run(rng, answer_count, 5, "reference")
    answer_ids: dict[str, list[AnswerId]] = {"correct": [], "wrong": []}
    for answer in answers:
        outcome = "correct" if rng.random() < 0.6 + 0.03 * answer.configuration else "wrong"
        answer_ids[outcome].append(AnswerId.from_answer(answer))
    grades = [ModelGrades(judge="judge", outcome=outcome, answer_ids=ids) for outcome, ids in answer_ids.items()]
    run_id = _store_run(workspace, questions, answers, model_grades=grades)
    sample = set(compute_sample_keys(range(len(questions)), 0).argsort()[:LABELLED_QUESTION_COUNT].tolist())
    for outcome, ids in answer_ids.items():
        labelled_ids = [answer_id for answer_id in ids if answer_id.question in sample]
        reviews.add_overrides(workspace.store, run_id, labelled_ids, outcome, "reviewer")
    return run_id


def store_preference_run(workspace: Workspace, rng: random.Random, answer_count: int) -> int:
    """Store five configurations, each of which a judge compared with the first."""
    run_id = _store_run(workspace, *_generate_run(rng, answer_count, 5, "preference"))
    pairs = [(0, candidate) for candidate in range(1, 5)]
    rows = [
        Preference(
            **comparison_id._asdict(),
            run_id=run_id,
            by_model=True,
            winner=rng.choice(["first", "second", "second", "tie"]),
            who="judge",
        )
        for comparison_id in preferences.list_open_comparisons(workspace.store, run_id, pairs)
    ]
    preferences.save_preferences(workspace.store, run_id, rows, pairs)
    return run_id
