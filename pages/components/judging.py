"""The disclosure of a judge's part in a run's results."""

from thinkworth.pages.text import render_text
from thinkworth.runner.verdict.models import JudgeSummary


def render_judge_summary(judging: JudgeSummary | None) -> None:
    if judging:
        render_text(judging.summary, "notice warning" if judging.is_self_judged else "notice")
