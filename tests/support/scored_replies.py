"""Fixtures for a small run of imported replies."""

import json

import pytest

from thinkworth.runner.importing.replies import read_replies
from thinkworth.runner.service.reply_import import build_spec, save_replies

# The rows cover a retracted number, an unambiguous question, a wrong expected answer, and a server error.
UNSURE = "Answer: 7\n\nWait, maybe it is 9."
QUESTIONS = {
    "pumps": ("How many pumps failed?", "7", UNSURE, f"<think>secret plan</think>{UNSURE}"),
    "capital": ("What is the capital of France?", "Paris", "Answer: Paris", "Answer: Lyon"),
    "price": ("What did the order cost?", "1100", "Answer: 1,200", "Answer: $1200"),
    "valves": ("How many valves are open?", "3", "Answer: 3", ""),
}


@pytest.fixture
def reply_rows():
    records = [
        {"id": name, "configuration": configuration, "question": question, "answer": expected, "response": response}
        for name, (question, expected, *responses) in QUESTIONS.items()
        for configuration, response in zip(("off", "on"), responses, strict=True)
    ]
    records[1]["reasoning"] = "hidden reasoning"
    records[-1]["finish_reason"] = "error"
    return records


@pytest.fixture
def write_reply_file(tmp_path):
    def write_rows(rows):
        (path := tmp_path / "replies.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write_rows


@pytest.fixture
def save_scored_run(workspace, write_reply_file):
    def save_rows(rows):
        replies = read_replies(write_reply_file(rows).read_bytes(), "replies.jsonl")
        return save_replies(workspace, replies, build_spec(replies, "Replies", None))

    return save_rows


@pytest.fixture
def scored_run_id(save_scored_run, reply_rows):
    return save_scored_run(reply_rows)


@pytest.fixture
def get_outcomes(workspace):
    """Return a function that lists a question's effective (outcome, judged_by) pairs."""

    def list_outcomes(run_id, question_id):
        rows = workspace.results.list_answers(run_id)
        return [(row["outcome"], row["judged_by"]) for row in rows if row["id"] == question_id]

    return list_outcomes
