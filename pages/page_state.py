"""Widget state that is scoped to one visit to a page, and writes whose errors survive a rerun."""

from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from thinkworth.pages.text import escape_markdown
from thinkworth.runner.auth.roles import Role
from thinkworth.runner.errors import UserError


def bind_to_url(key: str, **kwargs: Any) -> dict[str, Any]:
    """Return `kwargs` and the arguments for a widget whose value comes from the URL alone.

    Streamlit retains a bound value across pages and overwrites the next URL with it, so `enter_page` discards it.
    """
    st.session_state.setdefault("url_bound_keys", set()).add(key)
    return {"key": key, "bind": "query-params", **kwargs}


def render_lazy_tabs(renderers: Mapping[str, Callable[..., None]], key: str, *args: object) -> None:
    """Render a tab for each label in `renderers`, and call only the open tab's function, with `args`."""
    tabs = st.tabs(list(renderers), on_change="rerun", **bind_to_url(key))
    for tab, render_tab in zip(tabs, renderers.values(), strict=True):
        if tab.open:
            with tab:
                render_tab(*args)


def enter_page(url_path: str) -> None:
    if st.session_state.get("current_page") != url_path:
        st.session_state["current_page"] = url_path
        st.session_state["visit_count"] = get_visit_count() + 1
        for key in st.session_state.pop("url_bound_keys", ()):
            st.session_state.pop(key, None)


@st.fragment(run_every=3600)
def rerun_on_reconnect() -> None:
    """Make the browser rerun the page when it reconnects, which it does only if a fragment has `run_every`.

    Without that rerun, the first click after a server restart reaches a session that has no callback for it.
    """


def get_visit_count() -> int:
    """Return a counter of page changes, for widget keys whose state the browser must not restore."""
    return int(st.session_state.get("visit_count", 0))


def run_write(write: Callable[..., object], *args: object) -> None:
    """Call `write` and store any UserError. As `on_click`, it runs even if the button is no longer rendered."""
    try:
        write(*args)
    except UserError as error:
        st.session_state["write_error"] = str(error)


def render_write_button(label: str, icon: str, key: str, *call: Any, **kwargs: Any) -> None:
    """Render a button that passes `call`, a function and its arguments, to `run_write`."""
    st.button(label, key, on_click=run_write, args=call, icon=f":material/{icon}:" if icon else None, **kwargs)


def rerun_on_write_error() -> None:
    """Rerun the app if `run_write` failed in a fragment, since only a full rerun renders the error."""
    if "write_error" in st.session_state:
        st.rerun()


def render_write_errors(role: Role) -> None:
    """Render a toast for a failed `run_write`, or for a demotion, which removes the control that was used."""
    previous_role, st.session_state["role"] = st.session_state.get("role", role), role
    message = st.session_state.pop("write_error", None)
    if role == "viewer" != previous_role:
        message = "You are now a viewer, so any change that you just made was not saved. Ask the owner for access."
    if message:
        st.toast(escape_markdown(message), icon=":material/error:", duration=15)
