"""Rendering of findings with their evidence, consequence and fix."""

from collections.abc import Sequence

import streamlit as st

from thinkworth.pages.rewording import reword_for_browser
from thinkworth.pages.text import escape_markdown, render_paragraphs
from thinkworth.runner.findings import Finding, group_findings
from thinkworth.runner.verdict.models import ConfigurationResult


def render_findings(configurations: Sequence[ConfigurationResult]) -> None:
    for finding, names in group_findings({result.name: result.findings for result in configurations}):
        render_finding(finding, names)


def render_finding(finding: Finding, names: Sequence[str] = ()) -> None:
    badge = ":red-badge[Fault]" if finding.severity == "fault" else ":gray-badge[Note]"
    prefix = f"**{escape_markdown('; '.join(names))}**: " if names else ""
    with st.expander(f"{badge} {prefix}{escape_markdown(finding.message)}"):
        texts, evidence = [], reword_for_browser(finding.evidence)
        if finding.evidence and finding.code.endswith("-changed"):
            st.code(evidence, "diff", wrap_lines=True)
        elif finding.evidence:  # st.code would delay the page to load an unneeded syntax highlighter
            texts.append((evidence, "quoted code"))
        advice = {"Why it matters": finding.consequence, "Fix": finding.fix}
        texts += [(f"{title}: {reword_for_browser(text)}", "") for title, text in advice.items() if text]
        render_paragraphs([*texts, (finding.code, "quiet")])
