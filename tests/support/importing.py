"""Shorthands for importing question files in tests."""

import json

from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.importing.table import build_import_error


def read_questions(data, filename, mapping=None, sheet=None):
    """Return every question in `data`, or raise the UserError that a command would print."""
    preview = preview_questions(data, filename, mapping, sheet)
    if preview.problems:
        raise build_import_error(filename, preview.problems)
    return preview.questions


def read_text(text, filename="q.csv", mapping=None):
    return read_questions(text.encode(), filename, mapping)


def read_record(record, mapping=None):
    (question,) = read_text(json.dumps([record]), "q.json", mapping)
    return question


def list_problems(text, filename="q.csv"):
    return [str(problem) for problem in preview_questions(text.encode(), filename).problems]
