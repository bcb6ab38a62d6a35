"""Rendering of a question and its replies, including reasoning and costs."""

import json

import streamlit as st

from thinkworth.db.tables import Answer
from thinkworth.pages.text import BadgeColor, render_paragraphs, render_text
from thinkworth.runner import formatting
from thinkworth.runner.questions.prompt import format_choices
from thinkworth.runner.questions.question import Message, Question

MAX_DISPLAY_CHARS = 100_000  # exports contain the full reply
MAX_VISIBLE_TURNS = 4  # earlier turns of a conversation are collapsed
OUTCOME_SYMBOLS = {"correct": "✓", "wrong": "✗", "review": "?", "cut_off": "✂", "no_answer": "∅", "error": "!"}
OUTCOME_COLORS: dict[str, BadgeColor] = {"correct": "blue", "wrong": "red", "review": "violet", "cut_off": "orange"}
OUTCOME_ICONS = {"correct": "check", "wrong": "close", "review": "help", "cut_off": "content_cut"}


def render_question(question: Question) -> None:
    if question.system:
        render_text(truncate_middle(f"System: {question.system}"), "quoted quiet scroll")
    paragraphs = [(truncate_middle(_format_turn(turn)), "quoted quiet scroll") for turn in question.history]
    if len(paragraphs) > MAX_VISIBLE_TURNS + 1:
        with st.expander(f"{len(paragraphs) - MAX_VISIBLE_TURNS:,} earlier turns"):
            render_paragraphs(paragraphs[:-MAX_VISIBLE_TURNS])
        paragraphs = paragraphs[-MAX_VISIBLE_TURNS:]
    paragraphs += [(truncate_middle(question.context), "quoted scroll")] if question.context else []
    text = "\n".join(filter(None, [question.question, format_choices(question)]))
    paragraphs.append((truncate_middle(text), "strong scroll"))
    paragraphs += [(truncate_middle(_format_turn(turn)), "quoted quiet scroll") for turn in question.trailing_turns]
    render_paragraphs([*paragraphs, (_describe_expectation(question), "scroll")])


def _format_turn(turn: Message) -> str:
    parts = [part for name in ("content", "tool_calls") if (part := turn.get(name))]
    texts = (part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts)
    return f"{turn.get('role')}: {'\n'.join(texts)}"


def _describe_expectation(question: Question) -> str:
    match question.type:
        case "preference":
            return "\n".join(["No expected answer: the replies are compared with each other.", *question.answers])
        case "faithfulness":
            return "\n".join(["A reply is right if the context supports all that it says.", *question.answers])
        case "rubric":
            return f"Rubric: {'\n'.join(question.answers)}"
        case "reference":
            return f"Reference answer: {' | '.join(question.answers)}"
    return f"Expected ({question.type.replace('_', ' ')}): {' | '.join(question.answers)}"


def render_question_with_id(question: Question) -> None:
    render_text(f"{question.id} · {question.category}", "quiet")
    render_question(question)


def render_outcome_badge(answer: Answer) -> None:
    author_suffix = "" if answer.override is None else ", by a model" if answer.overridden_by_model else ", by a person"
    render_label_badge(answer.override or answer.outcome, author_suffix)


def render_label_badge(outcome: str, suffix: str = "") -> None:
    icon = f":material/{OUTCOME_ICONS.get(outcome, 'remove')}:"
    st.badge(formatting.OUTCOME_LABELS[outcome] + suffix, color=OUTCOME_COLORS.get(outcome, "gray"), icon=icon)


def render_reply(answer: Answer, *, is_open_ended: bool = False) -> None:
    """Render `answer` with its scoring details. For an open-ended answer, `extracted` only repeats the reply."""
    details = [(f"Read as: {answer.extracted}", "strong")] if answer.extracted and not is_open_ended else []
    if answer.why and not (is_open_ended and answer.override):
        details.append((answer.why, "quiet"))
    if structure_lines := _describe_structure(answer):
        details.append(("\n".join(structure_lines), "quiet scroll"))
    if details:
        render_paragraphs(details)
    if answer.reasoning.strip():
        length_label = f" ({answer.thinking_tokens:,} tokens)" if answer.thinking_tokens else ""
        with st.expander(f"Thinking{length_label}", icon=":material/psychology:"):
            render_text(truncate_middle(answer.reasoning.strip()), "scroll quiet")
    render_reply_text(answer.content.strip(), answer.tool_calls)


def render_reply_text(text: str, tool_calls: str | None) -> None:
    if text or not tool_calls:
        render_text(truncate_middle(text) or "(no text)", "quoted scroll")
    if tool_calls:
        st.code(tool_calls, "json", wrap_lines=True)


def _describe_structure(answer: Answer) -> list[str]:
    schema_lines = {True: ["✓ Matches the schema"], False: ["✗ Does not match the schema"], None: []}
    outcomes: dict[str, str] = json.loads(answer.field_outcomes or "{}")
    field_lines = [
        f"{OUTCOME_SYMBOLS[outcome]} {path}: {formatting.OUTCOME_LABELS[outcome].lower()}"
        for path, outcome in outcomes.items()
    ]
    return schema_lines[answer.schema_valid] + field_lines


def render_costs(answer: Answer) -> None:
    if answer.completion_tokens is None or answer.total_ms is None:
        return
    if answer.reused_from is not None:
        sources = {answer.run_id: "an identical request", 0: "another run"}
        source = sources.get(answer.reused_from, f"run {answer.reused_from}")
        st.caption(f"{answer.completion_tokens:,} tokens, reused from {source}.")
        return
    duration = formatting.format_duration(answer.total_ms / 1000)
    concurrency = f"beside {formatting.format_count(answer.beside or 0, 'other')}, so not a user's wait"
    st.caption(f"{answer.completion_tokens:,} tokens in {duration}, asked {concurrency if answer.beside else 'alone'}.")


def truncate_middle(text: str) -> str:
    if len(text) <= MAX_DISPLAY_CHARS:
        return text
    half_length = MAX_DISPLAY_CHARS // 2
    return f"{text[:half_length]}\n[… {len(text) - MAX_DISPLAY_CHARS:,} characters left out …]\n{text[-half_length:]}"
