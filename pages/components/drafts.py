"""Unsaved edits, stored in session state and mirrored to the browser tab's sessionStorage."""

import json
import uuid
from typing import Any

import streamlit as st

from thinkworth.pages.assets import mount_script
from thinkworth.pages.session import get_current_user

# Scopes and draft names that contain only settings. These drafts do not trigger the beforeunload prompt.
_SETTING_NAMES = {"references", "template_names", "name", "upload_choices", "paste_choices"}


def get_drafts(scope: str) -> dict[str, Any]:
    """Return the mutable drafts of one editor. Values must be JSON-serializable."""
    drafts: dict[str, Any] = st.session_state.setdefault("drafts", {}).setdefault(scope, {})
    return drafts


def list_draft_scopes() -> list[str]:
    return [scope for scope, drafts in st.session_state.get("drafts", {}).items() if drafts]


def get_unsaved_uploads() -> set[str]:
    """Return the mutable set of identifiers of uploads that a reload would discard."""
    identifiers: set[str] = st.session_state.setdefault("unsaved_uploads", set())
    return identifiers


def get_draft_token() -> str:
    """Return the id of this session's drafts. The id changes when an earlier session's drafts are restored."""
    return str(st.session_state.setdefault("draft_token", uuid.uuid4().hex))


def bind_to_draft(key: str, drafts: dict[str, Any], name: str, original_text: str) -> dict[str, Any]:
    """Return the arguments for a text widget that stores any value but `original_text` in `drafts[name]`."""

    def store_draft() -> None:
        drafts[name] = st.session_state[key]
        if drafts[name] == original_text:
            del drafts[name]

    if st.session_state.get(key) != (text := drafts.get(name, original_text)):  # Assigning resets uncommitted input.
        st.session_state[key] = text
    return {"key": key, "on_change": store_draft}


def synchronize_drafts() -> None:
    """Copy the drafts to sessionStorage, or restore those of the tab's previous session. Call it last on a page."""
    scopes = {scope: get_drafts(scope) for scope in list_draft_scopes()}
    data = {
        "userId": get_current_user().id,
        "token": get_draft_token(),
        "drafts": json.dumps(scopes, ensure_ascii=False),
        "hasEdits": any(scopes[scope].keys() - _SETTING_NAMES for scope in scopes.keys() - _SETTING_NAMES),
        "hasUploads": bool(get_unsaved_uploads()),
    }
    mount_script("drafts", data=data, on_restore_change=_restore_drafts)


def _restore_drafts() -> None:
    if stored_state := st.session_state["script_drafts"].get("restore"):
        st.session_state["draft_token"] = stored_state["token"]
        for scope, drafts in json.loads(stored_state["drafts"]).items():
            get_drafts(scope).update(drafts | get_drafts(scope))
