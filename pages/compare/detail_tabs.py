"""The Compare page's detail tabs for one pair of configurations."""

from functools import partial

import streamlit as st

from thinkworth.pages.components import transcript
from thinkworth.pages.components.table import render_table, select_row
from thinkworth.pages.page_state import render_lazy_tabs
from thinkworth.pages.session import get_workspace, load_question
from thinkworth.pages.text import render_text
from thinkworth.runner import formatting
from thinkworth.runner.service.results.comparison_models import ConfigurationMatch
from thinkworth.runner.verdict.reporting import phrases
from thinkworth.runner.verdict.reporting.tables import create_figure, format_accuracy

MAX_QUESTIONS = 500


def render_details(before_id: int, after_id: int, match: ConfigurationMatch) -> None:
    if not match.overall.verdict.questions:
        with st.card("What differs in the setups", border=True, height="content"):
            _render_config_diff(match)
        return
    sections = {
        "Accuracy and cost": partial(_render_metrics, match),
        "Broke": partial(_render_changed_questions, before_id, after_id, match, match.broke, "broke"),
        "Fixed": partial(_render_changed_questions, before_id, after_id, match, match.fixed, "was fixed"),
        "What differs in the setups": partial(_render_config_diff, match),
    }
    render_lazy_tabs(sections, "detail")


def _render_metrics(match: ConfigurationMatch) -> None:
    changes: list[dict[str, str]] = [
        {
            "Questions": verdict.question_category or "All questions",
            "Shared": create_figure(verdict.questions),
            "Before": create_figure(verdict.baseline_accuracy, formatting.format_percent),
            "After": create_figure(verdict.candidate_accuracy, formatting.format_percent),
            "Change (95% interval)": create_figure(verdict.gain, phrases.describe_gain(verdict)),
            "Fixed": create_figure(verdict.fixed),
            "Broke": create_figure(verdict.broke),
            "Verdict": change.label,
        }
        for change in (match.overall, *match.categories)
        for verdict in [change.verdict]
    ]
    costs: list[dict[str, str]] = [
        {
            "Run": label,
            "Accuracy": create_figure(result.accuracy, format_accuracy(result)),
            "Cut off": create_figure(result.outcomes.get("cut_off", 0)),
            "Median wait": create_figure(latency, formatting.format_duration(latency) + (basis and f" ({basis})")),
            "p95 wait": create_figure(result.wait_p95_s, formatting.format_duration),
            "Thinking tokens": create_figure(result.thinking_tokens),
            "Answer tokens": create_figure(result.answer_tokens),
            "Tokens per correct": create_figure(result.tokens_per_correct),
        }
        for label, result in (("Before", match.before), ("After", match.after))
        for latency, basis in [(result.wait_median_s, result.wait_basis or "")]
    ]
    render_table(changes)
    render_table(costs)
    st.caption(
        "Only on the questions that both answered. Waits are for one user unless imported, and token counts are means."
    )


def _render_changed_questions(
    before_id: int, after_id: int, match: ConfigurationMatch, position_pairs: list[tuple[int, int]], verb: str
) -> None:
    if not position_pairs:
        st.caption(f"No question {verb}.")
        return
    results, question_count = get_workspace().results, formatting.format_count(len(position_pairs), "question")
    questions = results.list_outcomes(after_id, [position for _, position in position_pairs[:MAX_QUESTIONS]])
    rows = [{"Question": question.question, "Category": question.category} for question in questions]
    if (row_index := select_row(rows, f"changed_{before_id}_{after_id}_{hash(tuple(position_pairs))}", 5, {})) is None:
        linked_id = st.query_params.get("question")
        row_index = next((index for index, question in enumerate(questions) if question.id == linked_id), 0)
    else:
        st.query_params["question"] = questions[row_index].id
    truncation_note = f" These are the first {MAX_QUESTIONS}." if len(position_pairs) > MAX_QUESTIONS else ""
    st.caption(f"{question_count}. Click one to read both answers.{truncation_note}")
    before_position, after_position = position_pairs[row_index]
    with st.container(border=True):
        transcript.render_question(load_question(after_id, after_position))
    run_columns = (
        ("Before", before_id, before_position, match.before.name),
        ("After", after_id, after_position, match.after.name),
    )
    for column, (label, run_id, position, name) in zip(st.columns(2, border=True), run_columns, strict=True):
        with column:
            render_text(f"{label}: run {run_id}, {name}", "strong")
            _render_answer(run_id, position, name)


def _render_answer(run_id: int, position: int, name: str) -> None:
    configurations = get_workspace().runs.get_spec(run_id).configurations
    answers = get_workspace().results.list_compared_answers(run_id, position)
    first_answer, *repeats = (answer for answer in answers if configurations[answer.configuration].name == name)
    transcript.render_outcome_badge(first_answer)
    transcript.render_reply(first_answer)
    if repeats:
        outcomes = ", ".join(formatting.OUTCOME_LABELS[repeat.override or repeat.outcome].lower() for repeat in repeats)
        render_text(f"Its other repeats: {outcomes}.", "quiet")


def _render_config_diff(match: ConfigurationMatch) -> None:
    if not match.differences:
        st.caption("Nothing that was recorded differs: model, template, sampling, cap, server build or hardware.")
        return
    rows = [(difference.setting, difference.before, difference.after) for difference in match.differences]
    for setting, *values in [("", "Before", "After"), *rows]:
        for column, text in zip(st.columns([2, 5, 5]), (setting, *values), strict=True):
            with column:
                render_text(text, "scroll" if setting else "strong")
    if diff := match.template_diff:
        st.caption("The template, line by line")
        st.code(diff, "diff", wrap_lines=True, height=420 if len(diff) > 2000 else "content")
