"""Build a question's chat messages."""

from string import ascii_uppercase
from typing import Any

from thinkworth.runner.questions.language import Language, detect_language
from thinkworth.runner.questions.question import JUDGED_TYPES, Message, Question

# The instruction is sent in the user turn, because a system message replaces some models' thinking instructions.
ANSWER_INSTRUCTIONS: dict[Language, str] = {
    "en": 'End your reply with one line that starts with "Answer:" and gives only the final answer.',
    "zh": "请在回复的最后一行以“答案：”开头，只写出最终答案。",
    "vi": 'Hãy kết thúc bằng một dòng bắt đầu bằng "Đáp án:" và chỉ ghi đáp án cuối cùng.',
}
# Each is detected as its own language, so that a placeholder gets the same instruction as the question.
_QUESTION_PLACEHOLDERS: dict[Language, str] = {"en": "YOUR QUESTION", "zh": "你的问题", "vi": "Câu hỏi của bạn"}
SYSTEM_ROLES = ("system", "developer")


def get_message_text(message: Message) -> str:
    content = message.get("content") or ""
    return "\n".join(part.get("text", "") for part in content) if isinstance(content, list) else str(content)


def create_placeholder(question: Question) -> Question:
    """Return `question` with placeholders for its own text, and without its other turns."""
    language = detect_language(question.question)
    updates = {
        "id": "YOUR ID",
        "context": question.context and "YOUR PASSAGE",
        "question": _QUESTION_PLACEHOLDERS[language],
        "choices": tuple(f"YOUR CHOICE {index + 1}" for index in range(len(question.choices))),
        "variables": {name: value and f"YOUR {name.upper()}" for name, value in question.variables.items()},
    }
    return question.model_copy(update=updates | {"history": (), "trailing_turns": (), "request": None})


def format_choices(question: Question) -> str:
    return "\n".join(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, question.choices, strict=False))


def get_answer_instruction(question: Question, response_format: dict[str, Any] | None) -> str:
    """Return the request for a final-answer line, or "" if the reply is JSON, a tool call or open-ended."""
    is_json = (response_format or {}).get("type") in ("json_object", "json_schema")
    if is_json or question.type in ("json", "tool_call", *JUDGED_TYPES):
        return ""
    return ANSWER_INSTRUCTIONS[detect_language(question.question)]


def format_user_turn(question: Question, *instructions: str) -> str:
    parts = [question.context, question.question, format_choices(question), *instructions]
    return "\n\n".join(filter(None, parts))


def build_messages(question: Question, system: str | None = None, user_turn: str | None = None) -> list[Message]:
    """Build the chat messages. `system` precedes `question.system`, and `user_turn` replaces the default layout."""
    if user_turn is None:
        user_turn = format_user_turn(question, get_answer_instruction(question, question.response_format))
    system_prompt = "\n\n".join(filter(None, [system, question.system]))
    system_turns = [{"role": "system", "content": system_prompt}] if system_prompt else []
    return [*system_turns, *question.history, {"role": "user", "content": user_turn}, *question.trailing_turns]
