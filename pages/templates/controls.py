"""The template lab's shared widgets and session state."""

import json
from contextlib import suppress
from typing import Any

import streamlit as st

from thinkworth.pages.components.drafts import bind_to_draft, get_drafts
from thinkworth.pages.page_state import bind_to_url, render_write_button
from thinkworth.runner.errors import UserError
from thinkworth.runner.service.templates import lab
from thinkworth.runner.service.templates.catalog import EDITED_SUFFIX, TemplateCatalog
from thinkworth.runner.templates.probes import PROBES

CONVERSATIONS = {name: json.dumps(body, indent=2) for name, body in PROBES.items()}


def get_lab_state(name: str) -> dict[str, Any]:
    """Return the mutable state called `name`. Unlike widget state, it persists while its widget is not rendered."""
    state: dict[str, Any] = st.session_state.setdefault(f"lab_{name}", {})
    return state


def get_template_drafts() -> dict[str, str]:
    """Return the edited text of templates, by the label of the original."""
    return get_drafts("templates")


def get_conversation_drafts() -> dict[str, str]:
    return get_drafts("conversations")


def get_references() -> dict[str, str]:
    """Return, by label, the reference that each template saved in this tab was last checked against."""
    return get_drafts("references")


def rerun_with_selection(**selection: object) -> None:
    """Rerun with the widget values in `selection`, since a widget cannot be set after it is rendered."""
    get_lab_state("selection").update(selection)
    st.rerun()


def apply_pending_selection() -> None:
    st.session_state.update(get_lab_state("selection"))
    get_lab_state("selection").clear()


def render_editor(label: str, drafts: dict[str, str], name: str, saved_text: str, height: int, hint: str = "") -> None:
    """Render a text area whose value is stored in `drafts` while it differs from `saved_text`."""
    binding = bind_to_draft(f"editor_{label}_{name}", drafts, name, saved_text)
    st.text_area(label, height=height, placeholder=hint, label_visibility="collapsed", **binding)
    with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
        st.caption("Ctrl+Enter, or a click elsewhere, applies an edit.", width="content")
        if name in drafts:
            render_write_button("Discard the edit", "", f"discard_{label}", drafts.pop, name, None, type="tertiary")


def get_conversations() -> dict[str, str]:
    return CONVERSATIONS | {name + EDITED_SUFFIX: text for name, text in get_conversation_drafts().items()}


def select_conversation() -> str:
    return str(st.selectbox("Conversation", list(CONVERSATIONS), index=2, width=170, **bind_to_url("conversation")))


def get_edited_label(conversation: str) -> str:
    return conversation + EDITED_SUFFIX if conversation in get_conversation_drafts() else conversation


def select_mode(catalog: TemplateCatalog, label: str, key: str = "thinking", default: str = "on") -> str:
    modes = ["off", "on", lab.UNSET_MODE]
    with suppress(UserError):  # The prompt card reports the error.
        modes = lab.list_modes(catalog.load_target(label))
    selected_mode = st.segmented_control("Thinking", modes, default=default, required=True, **bind_to_url(key))
    return str(selected_mode) if selected_mode in modes else default
