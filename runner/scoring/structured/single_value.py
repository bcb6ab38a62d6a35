"""Extraction of the answer from a JSON object, for a question that expects a single value."""

from typing import Any

from thinkworth.runner.questions.language import detect_language
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.structured.field_names import is_annotation_name
from thinkworth.runner.scoring.structured.values import format_value


def extract_answer_field(question: Question, fields: dict[str, Any]) -> str | None:
    """Return the value of the field that holds the answer, or None if that field is ambiguous or has an object."""
    names = [name for name in fields if name.lower() in ("answer", "final_answer")][-1:]
    names = names or [name for name in fields if not is_annotation_name(name)] or list(fields)
    if len(names) != 1:
        return None
    items = value if isinstance(value := fields[names[0]], list) else [value]
    if any(isinstance(item, dict) for item in items):
        return None
    return ", ".join(format_value(item, detect_language(question.question)) for item in items)
