"""Shared page context: the current user, workspace, navigation, run selection and cached reports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import streamlit as st
from streamlit.navigation.page import Page

from thinkworth.pages.text import render_error, render_warning
from thinkworth.runner.auth.roles import Actor
from thinkworth.runner.auth.sign_in import get_cookie_name
from thinkworth.runner.errors import PermissionDeniedError, UserError
from thinkworth.runner.questions.question import Question
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.lifecycle import RunSummary
from thinkworth.runner.service.workspace import Workspace

ActorResolver = Callable[[Workspace], Callable[[], Actor]]

_binding: tuple[Workspace, ActorResolver] | None = None


def bind_workspace(workspace: Workspace, resolver: ActorResolver) -> None:
    global _binding
    _binding = workspace, resolver
    st.cache_resource.clear()


def create_cookie_resolver(workspace: Workspace) -> Callable[[], Actor]:
    token = st.context.cookies.get(get_cookie_name(st.context.headers.get("host", "")), "")

    def get_actor() -> Actor:
        if user := workspace.credentials.authenticate_token(token, "session"):
            return user
        raise PermissionDeniedError("You are no longer signed in. Reload the page.")

    return get_actor


def get_workspace() -> Workspace:
    """Return the workspace bound to this session's user. It remains valid after rendering, for lazy downloads."""
    assert _binding, "call bind_workspace before rendering a page"
    workspace, resolver = _binding
    return workspace.restrict_to_actor(resolver(workspace))


def get_current_user() -> Actor:
    return get_workspace().users.get_current_user()


def can_edit() -> bool:
    """Return whether to render editing controls. The workspace enforces the permission."""
    return get_current_user().has_role("editor")


def get_page(url_path: str) -> Page:
    """Return the page at `url_path`, for st.page_link and st.switch_page."""
    return cast(Page, st.session_state["pages"][url_path])


def open_page(url_path: str, **query: object) -> None:
    st.switch_page(get_page(url_path), query_params=_format_query(query))


def render_link(url_path: str, label: str, icon: str, *, disabled: bool = False, **query: object) -> None:
    page, query_params = get_page(url_path), _format_query(query)
    st.page_link(page, label=label, icon=f":material/{icon}:", disabled=disabled, query_params=query_params)


def _format_query(query: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in query.items() if value is not None}


@contextmanager
def catch_user_errors() -> Iterator[None]:
    """Catch a UserError and render it in place, so that the rest of the page still renders."""
    try:
        yield
    except UserError as error:
        render_error(str(error))


def select_run(label: str = "Run", parameter: str = "run") -> RunSummary:
    """Render the run selector. The run id is always written to the URL, so that links are stable."""
    run_names = get_workspace().runs.get_names()
    if not run_names:
        st.info("There are no runs yet. Results appear here as soon as one starts.", icon=":material/info:")
        render_link("runs", "Start the first run", "play_arrow")
        st.stop()
    state_key = f"last_{parameter}"
    requested_id = st.query_params.get(parameter) or str(st.session_state.get(state_key, next(iter(run_names))))
    run_ids = [str(run_id) for run_id in run_names]
    if requested_id not in run_ids:
        render_warning(f"There is no run {requested_id}. Choose another.")
    selected_id = st.selectbox(
        label,
        list(run_names),
        index=run_ids.index(requested_id) if requested_id in run_ids else None,
        format_func=lambda run_id: f"Run {run_id}: {run_names[run_id]}",
        label_visibility="collapsed" if label == "Run" else "visible",
        width=380,
        key=f"{parameter}_picker_{requested_id}",
    )
    if selected_id is None:
        st.stop()
    st.session_state[state_key] = selected_id
    if st.query_params.get(parameter) != str(selected_id):
        st.query_params[parameter] = str(selected_id)
        if str(selected_id) != requested_id:
            st.rerun()
    return get_workspace().runs.get_run(selected_id)


def load_question(run_id: int, position: int) -> Question:
    return get_workspace().sets.load_questions(get_workspace().runs.get_spec(run_id).set_id, position, position + 1)[0]


def load_report(run_id: int, workspace: Workspace | None = None) -> Report:
    workspace = workspace or get_workspace()
    return _load_cached_report(workspace, run_id, workspace.runs.get_revision(run_id))


@st.cache_resource(max_entries=16, show_spinner=False)
def _load_cached_report(_workspace: Workspace, run_id: int, revision: object) -> Report:
    return _workspace.results.build_report(run_id)
