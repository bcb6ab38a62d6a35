"""The Results page's metrics table and detail tabs."""

import shlex
from collections.abc import Callable

import streamlit as st

from thinkworth.pages.components.findings import render_findings
from thinkworth.pages.components.table import render_table
from thinkworth.pages.page_state import render_lazy_tabs
from thinkworth.pages.results import verdict_card
from thinkworth.pages.results.budgets_tab import render_budgets
from thinkworth.pages.results.fields_tab import render_fields
from thinkworth.pages.results.load_tab import render_load
from thinkworth.pages.results.policy_tab import render_policy
from thinkworth.pages.text import escape_markdown, render_text
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.service.export.serving_config import format_request
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.verdict.reporting import charts, tables

MAX_VERDICTS = 60


def render_details(report: Report) -> None:
    category = st.session_state.get("within")
    category = category if category in report.categories else None
    title = f"All measures, for {escape_markdown(category)}" if category else "All measures"
    with st.card(title, border=True, height="content"):
        for rows, caption in (
            (tables.build_accuracy_table(report, category), tables.format_accuracy_caption(report)),
            (tables.build_cost_table(report, category), tables.format_cost_caption(report)),
        ):
            if rows:
                render_table(rows)
            if rows and caption:
                render_text(caption, "quiet")
    sections: dict[str, Callable[[Report], None]] = {
        "Findings": _render_findings,
        "Every comparison": _render_comparisons,
        "By category": _render_categories,
        **({"Fields": render_fields} if report.fields else {}),
        "Waits": _render_latency,
        "Load": render_load,
        "Outcomes": _render_outcomes,
        "Budgets and policies": _render_budgets_and_policies,
        "Routing": render_policy,
        "Setup": _render_run_metadata,
        "Method": lambda report: render_text(report.method, "prose"),
    }
    render_lazy_tabs(sections, "detail", report)


def _render_findings(report: Report) -> None:
    render_findings(report.configurations)
    if not any(result.findings for result in report.configurations):
        st.caption("Nothing is wrong or notable in the templates or the replies.")


def _render_comparisons(report: Report) -> None:
    if not report.verdicts:
        st.caption("A comparison needs two configurations. Start a run with thinking off and on.")
    verdicts = [verdict for verdict in report.verdicts if verdict.question_category is None]
    verdicts += [verdict for verdict in report.verdicts if verdict.question_category and verdict.decision != "invalid"]
    for verdict in verdicts[:MAX_VERDICTS]:
        with st.container(border=True):
            with st.container(horizontal=True, vertical_alignment="center"):
                verdict_card.render_badge(verdict)
                render_text(verdict.headline, "strong")
                verdict_card.render_change_links(report, verdict)
            render_text(verdict.explanation, "quiet")
    if len(verdicts) > MAX_VERDICTS:
        st.caption(f"These are the first {MAX_VERDICTS}. By category has every category's accuracy.")


def _render_categories(report: Report) -> None:
    render_table(tables.build_category_table(report))
    st.caption(f"{report.score_label}, with its 95% interval in brackets.")


def _render_latency(report: Report) -> None:
    if chart := charts.build_latency_chart(report):
        st.altair_chart(chart, alt="Median and p95 wait, by configuration")
        render_text(tables.format_latency_caption(report), "quiet")
    else:
        st.caption("These replies came without times.")


def _render_outcomes(report: Report) -> None:
    st.altair_chart(charts.build_outcome_chart(report), alt="Outcomes by configuration")
    st.caption("Cut-off replies count against a configuration. Verdicts allow for errors going either way.")


def _render_budgets_and_policies(report: Report) -> None:
    render_budgets(report)
    for policy in report.policies:
        render_text(policy.name, "strong")
        render_text(policy.summary, "prose")
    if not report.policies:
        st.caption("When thinking pays in some categories and not in others, thinking only there is measured too.")


def _render_run_metadata(report: Report) -> None:
    question_set = report.question_set
    render_text(f"Questions: {question_set.label}, from {question_set.source}. Seed {report.spec.seed}.")
    for index, configuration in enumerate(report.spec.configurations):
        if (metadata := report.setups.get(configuration.name)) is None or configuration.template is None:
            continue
        # Syntax highlighting is slow, so render only open expanders.
        if (expander := st.expander(escape_markdown(configuration.name), key=f"setup_{index}", on_change="rerun")).open:
            with expander:
                _render_configuration_metadata(configuration, metadata)


def _render_configuration_metadata(configuration: Configuration, metadata: ConfigurationMetadata) -> None:
    assert configuration.template
    fields = {
        "Model": configuration.model_label or metadata.model_label or configuration.model,
        "Model's SHA-256": metadata.model_hash,
        "Template": f"{configuration.template.name} ({configuration.template.source})",
        "Template's SHA-256": metadata.template_hash,
        "Sampling from": metadata.sampling_source,
        "llama-server": metadata.server_build,
        "Hardware": metadata.hardware,
        "Fingerprint": metadata.fingerprint,
    }
    if metadata.pace and metadata.pace.sample_tokens:
        fields["Timing samples"] = metadata.pace.describe_samples()
    render_text("\n".join(f"{name}: {value or 'unknown'}" for name, value in fields.items()))
    for title, text, language in (
        ("Command", shlex.join(metadata.command), "bash"),
        ("System prompt", configuration.system, None),
        ("Prompt layout", configuration.layout, "django"),
        ("Request", format_request(configuration, metadata), "json"),
        (f"The first question's prompt, from the {metadata.prompt_from}", metadata.prompt, None),
        ("Template", metadata.template_text, "django"),
    ):
        if text:
            st.caption(title)
            st.code(text, language, wrap_lines=True, height=300 if len(text) > 1500 else "content")
