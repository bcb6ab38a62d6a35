"""The fields that a column can be mapped to."""

# Fields for the expected answer. `answer` infers the cell's format, and the others declare it.
ANSWER_FIELDS = (
    *("answer", "any_answer", "all_answers", "worked_solution"),
    *("index_from_0", "index_from_1", "boolean", "scored_choices"),
)
_SCORING_FIELDS = (
    *("id", "category", "context", "question", *ANSWER_FIELDS, "rubric", "choices", "type", "tolerance", "assertion"),
    *("group", "response_format", "field_types", "system", "history"),
)
FIELDS = (*_SCORING_FIELDS, "distractor", "trailing_turns", "tools", "request", "variable")
REPLY_FIELDS = (
    *(*_SCORING_FIELDS, "response", "configuration", "reasoning", "finish_reason", "tool_calls"),
    *("grade", "judge", "prompt_tokens", "completion_tokens", "latency_ms"),
)
MULTI_COLUMN_FIELDS = ("answer", "context", "choices", "distractor", "assertion", "variable")

type ColumnMapping = dict[str, str | None]  # field name by column name or field path; None ignores the column


def get_base_field(field: str | None) -> str | None:
    return "answer" if field in ANSWER_FIELDS else field
