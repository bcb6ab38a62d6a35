"""The question model."""

import unicodedata
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel

AnswerType = Literal[
    "number", "expression", "text", "choice", "yes_no", "date", "time", "datetime", "list", "regex", "contains", "json",
    "tool_call", "reference", "rubric", "faithfulness", "preference",
]  # fmt: skip
# Open-ended types, which a judge or a user grades. `answers` has the reference answers or the rubric, or is empty.
JUDGED_TYPES: frozenset[AnswerType] = frozenset({"reference", "rubric", "faithfulness", "preference"})
ANSWERLESS_TYPES: frozenset[AnswerType] = frozenset({"faithfulness", "preference"})
Message = dict[str, Any]  # one chat turn, in the OpenAI format that llama-server accepts

DEFAULT_CATEGORY = "general"


@lru_cache(maxsize=1024)
def normalize_category(category: str) -> str:
    """Normalize the case, character width and trailing full stop of `category` for comparison."""
    return unicodedata.normalize("NFKC", category).casefold().rstrip(".。")


class Question(BaseModel, frozen=True, extra="forbid"):
    id: str
    category: str = DEFAULT_CATEGORY
    context: str = ""
    question: str
    # Each answer is an accepted alternative. Types `json` and `tool_call` ({"name": …, "arguments": {…}}) store JSON.
    answers: tuple[str, ...]
    type: AnswerType = "text"
    choices: tuple[str, ...] = ()  # the prompt labels the choices A, B, C…
    tolerance: str | None = None  # absolute ("0.5") or relative ("2%") tolerance for numbers and expressions
    system: str | None = None
    history: tuple[Message, ...] = ()  # chat turns that precede `question`
    trailing_turns: tuple[Message, ...] = ()  # chat turns that follow `question`, such as tool calls and their results
    tools: tuple[dict[str, Any], ...] = ()  # OpenAI function definitions
    group: str | None = None  # questions with the same `group` are one cluster in the statistics
    request: dict[str, Any] | None = None  # the logged chat request body, which a verbatim run sends
    response_format: dict[str, Any] | None = None  # an OpenAI `response_format`, sent with the request
    field_types: dict[str, AnswerType] = {}  # for type `json`: the answer type by field path, where not inferred
    variables: dict[str, str] = {}  # the columns that are mapped to `variable`, for prompt layouts
