"""The Compare page: the differences between two runs."""

import streamlit as st

from thinkworth.pages.compare import detail_tabs
from thinkworth.pages.components.run_status import rerun_on_run_change
from thinkworth.pages.session import get_workspace, render_link, select_run
from thinkworth.pages.text import BadgeColor, render_text, render_warning
from thinkworth.runner.service.results.comparison_models import ComparisonRequest, ConfigurationMatch, RunComparison

BADGES: dict[str, tuple[BadgeColor, str]] = {
    "better": ("green", "trending_up"),
    "worse": ("red", "trending_down"),
    "unclear": ("gray", "trending_flat"),
    "invalid": ("orange", "error"),
}


def render_page() -> None:
    run_ids = list(get_workspace().runs.get_names())
    if len(run_ids) < 2:
        st.title("Compare runs", anchor=False)
        st.info(
            "Comparing takes two runs. Ask the same questions again with a new model or template, and this page "
            "shows what got better, what broke and what it costs.",
            icon=":material/compare_arrows:",
        )
        render_link("new", "Start a run", "play_arrow")
        return
    st.session_state.setdefault("last_before", run_ids[1])
    with st.container(horizontal=True):
        selected_runs = select_run("Before", "before"), select_run("After", "after")
    for run in selected_runs:
        rerun_on_run_change(run)
    before_id, after_id = (run.id for run in selected_runs)
    comparison = _load_comparison(before_id, after_id)
    for warning in comparison.cautions:
        render_warning(warning)
    if comparison.matches and comparison.shared_questions:
        _render_overview(before_id, after_id, comparison.matches)
    elif not comparison.matches:
        st.info("No configurations share a template and thinking mode. Pair any two below.", icon=":material/info:")
    pair = _select_pair(before_id, after_id, comparison.matches)
    pair_matches = [match for match in comparison.matches if _get_names(match) == pair]
    match = (pair_matches or _load_comparison(before_id, after_id, pair).matches)[0]
    with st.container(border=True):
        render_text(match.overall.verdict.headline, "headline")
        render_text(match.overall.verdict.explanation, "prose quiet")
        for warning in match.cautions:
            render_warning(warning)
    detail_tabs.render_details(before_id, after_id, match)


def _get_names(match: ConfigurationMatch) -> tuple[str, str]:
    return match.before.name, match.after.name


def _load_comparison(before_id: int, after_id: int, pair: tuple[str, str] | None = None) -> RunComparison:
    return _compare_runs(before_id, after_id, pair, list(map(get_workspace().runs.get_revision, (before_id, after_id))))


@st.cache_resource(max_entries=16, show_spinner=False)
def _compare_runs(before_id: int, after_id: int, pair: tuple[str, str] | None, revisions: object) -> RunComparison:
    return get_workspace().results.compare_runs(ComparisonRequest(before=before_id, after=after_id, pair=pair))


def _render_overview(before_id: int, after_id: int, matches: list[ConfigurationMatch]) -> None:
    with st.card("Matching configurations", border=True, height="content"):
        for match in matches:
            before_name, after_name = _get_names(match)
            badge, name, headline, link = st.columns([3, 5, 9, 2], vertical_alignment="center")
            color, icon = BADGES[match.overall.direction]
            badge.badge(match.overall.label, color=color, icon=f":material/{icon}:")
            with name:
                render_text(after_name if before_name == after_name else f"{before_name} → {after_name}", "strong")
            with headline:
                render_text(match.overall.verdict.headline)
            with link:
                query = {"before": before_id, "after": after_id, "from": before_name, "to": after_name}
                render_link("compare", "Details", "arrow_downward", disabled=False, **query)


def _select_pair(before_id: int, after_id: int, matches: list[ConfigurationMatch]) -> tuple[str, str]:
    """Render the configuration selectors. The default is the pair in the URL, or else the first regression."""
    priorities = ("worse", "better", "unclear", "invalid")
    top_match = min(matches, key=lambda match: priorities.index(match.overall.direction), default=None)
    # If a newly selected run lacks the linked configuration, use the match of the other run's configuration.
    linked_pair = st.query_params.get("from"), st.query_params.get("to")
    related_matches = (match for index in (0, 1) for match in matches if _get_names(match)[index] == linked_pair[index])
    default_match = next(related_matches, top_match)
    with st.container(horizontal=True):
        before_name = _select_configuration(before_id, "from", default_match.before.name if default_match else None)
        pair = before_name, _select_configuration(after_id, "to", default_match.after.name if default_match else None)
    if any(linked_pair) and linked_pair != pair:  # preserve the pair when the other run changes too
        st.query_params.update({"from": pair[0], "to": pair[1]})
    return pair


def _select_configuration(run_id: int, parameter: str, default: str | None) -> str:
    names = [configuration.name for configuration in get_workspace().runs.get_spec(run_id).configurations]
    initial_name = next(name for name in (st.query_params.get(parameter), default, names[0]) if name in names)
    label, key = f"{parameter.capitalize()}, in run {run_id}", f"{parameter}_{run_id}_{names.index(initial_name)}"
    selected_name = st.selectbox(label, names, names.index(initial_name), width=380, key=key)
    if selected_name != initial_name:
        st.query_params[parameter] = selected_name
        st.rerun()
    return selected_name
