"""The People page: the current user's account and, for the owner, user management."""

import threading
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import streamlit as st

from thinkworth.pages.page_state import get_visit_count, render_write_button, run_write
from thinkworth.pages.session import get_current_user, get_workspace
from thinkworth.pages.text import escape_markdown, render_text
from thinkworth.runner.api.origin_middleware import get_public_url
from thinkworth.runner.auth.roles import MAX_NAME_LENGTH, OWNER_ID
from thinkworth.runner.auth.sign_in import SIGN_OUT_PATH
from thinkworth.runner.llama.client.endpoint import LOOPBACK_HOSTS
from thinkworth.runner.service.users import InvitedRole, SignInLink, UserSummary

INVITABLE_ROLES: list[InvitedRole] = ["viewer", "editor"]
ROLE_DESCRIPTIONS = {
    "viewer": "As a viewer, you can read and download everything, and change nothing.",
    "editor": "As an editor, you can add questions, start and stop runs, change scores and record decisions.",
}


@dataclass
class _LinkState:
    """This visit's latest sign-in link. A double click runs two script threads, which share it under `lock`."""

    visit_count: int
    link: SignInLink | None = None
    member_id: str | None = None  # id of the user whose link was renewed; None if `link` is an invitation
    invitation: tuple[str, str] | None = None  # the submitted (name, role); None unless `link` is an invitation
    lock: threading.Lock = field(default_factory=threading.Lock)


def render_page() -> None:
    link_state: _LinkState | None = st.session_state.get("sign_in_link")
    if link_state is None or link_state.visit_count != get_visit_count():
        link_state = st.session_state["sign_in_link"] = _LinkState(get_visit_count())
    with st.container(horizontal_alignment="center"), st.container(width=900):
        st.title("People", anchor=False)
        _render_account()
        if get_current_user().has_role("owner"):
            _render_invite_form(link_state)
            for member in get_workspace().users.list_users():
                _render_member(member, link_state)
        else:
            st.caption("The owner invites people and changes their roles.")


def _render_account() -> None:
    user = get_current_user()
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                render_text(f"Signed in as {user.name}", "strong")
                render_text(ROLE_DESCRIPTIONS.get(user.role, "As the owner, you also say who has access."), "quiet")
            needs_token = st.button("New API token", icon=":material/key:", help="Your earlier one stops working.")
            st.html(f'<a class="tw-link" href="{SIGN_OUT_PATH}" target="_self">Sign out</a>', width="content")
        if needs_token:
            st.code(get_workspace().users.create_api_token(), None, wrap_lines=True)
            st.caption("Copy it now: it is not shown again. It has your role, and lasts a year.")


def _render_invite_form(link_state: _LinkState) -> None:
    with st.form("invite"), st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input("Invite", placeholder="Their name", max_chars=MAX_NAME_LENGTH, key="invite_name")
        description = "Only an editor can change anything."
        st.selectbox("As", INVITABLE_ROLES, 0, str.capitalize, key="invite_role", help=description, width=140)
        args, icon = (_invite_user, link_state), ":material/person_add:"
        st.form_submit_button("Make a link", on_click=run_write, args=args, type="primary", icon=icon)
    with st.container():
        _render_sign_in_link(link_state, None)


def _invite_user(link_state: _LinkState) -> None:
    name, role = st.session_state["invite_name"], st.session_state["invite_role"]
    with link_state.lock:
        # The second click of a double click sends the same name, or an empty one if the first cleared the field.
        if not (link_state.link and link_state.invitation and (not name or (name, role) == link_state.invitation)):
            link_state.link = get_workspace().users.invite_user(name, role)
            link_state.invitation, link_state.member_id = (name, role), None
    st.session_state["invite_name"] = ""


def _renew_link(link_state: _LinkState, member_id: str) -> None:
    with link_state.lock:
        link_state.link = get_workspace().users.create_link(member_id)
        link_state.invitation, link_state.member_id = None, member_id


def _render_member(member: UserSummary, link_state: _LinkState) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                render_text(member.name, "strong")
                status = "signed in" if member.signed_in else "not signed in"
                render_text(f"{member.role.capitalize()} · {status}", "quiet")
            render_write_button("New link", "link", f"link_{member.id}", _renew_link, link_state, member.id)
            _render_edit_form(member)
            _render_revoke_popover(member, link_state)
        _render_sign_in_link(link_state, member.id)


def _render_edit_form(member: UserSummary) -> None:
    key = f"edit_{member.id}"
    popover = st.popover("Change", icon=":material/edit:", key=f"{key}_popover", on_change="rerun")
    if not popover.open:
        st.session_state.pop(f"{key}_loaded", None)
        return
    loaded_user: UserSummary = st.session_state.setdefault(f"{key}_loaded", member)
    with popover, st.form(key, border=False):
        st.text_input("Name", loaded_user.name, max_chars=MAX_NAME_LENGTH, key=f"{key}_name")
        if member.id != OWNER_ID:
            st.selectbox("Role", INVITABLE_ROLES, int(loaded_user.role == "editor"), str.capitalize, key=f"{key}_role")
        st.form_submit_button("Save", type="primary", on_click=run_write, args=[_save_member, loaded_user, key])


def _save_member(loaded_user: UserSummary, key: str) -> None:
    """Send only the edited fields, so that concurrent changes to other fields are preserved."""
    name, role = st.session_state[f"{key}_name"], st.session_state.get(f"{key}_role")
    get_workspace().users.update_user(
        loaded_user.id, None if name == loaded_user.name else name, None if role == loaded_user.role else role
    )
    st.session_state[f"{key}_popover"] = False


def _render_revoke_popover(member: UserSummary, link_state: _LinkState) -> None:
    label, confirm_label = "Revoke", escape_markdown(f"Yes, revoke {member.name}")
    warning = f"{member.name} loses access at once. Their runs, marks and decisions are kept."
    if member.id == OWNER_ID:
        label, confirm_label = "Sign out everywhere", "Yes, sign me out"
        warning = (
            "Your sessions, link and API token stop working. To sign in again, you need a new link from the terminal."
        )
    with st.popover(label, icon=":material/block:", key=(key := f"revoke_{member.id}")):
        render_text(warning)
        render_write_button(confirm_label, "", f"confirm_{key}", _revoke_member, member.id, link_state, type="primary")


def _revoke_member(member_id: str, link_state: _LinkState) -> None:
    get_workspace().users.revoke_user(member_id)
    link_state.link = None


def _render_sign_in_link(link_state: _LinkState, member_id: str | None) -> None:
    with link_state.lock:
        link = link_state.link if link_state.member_id == member_id else None
    if link is None:
        return
    current_url = urlsplit(st.context.url or "")
    # Other machines cannot reach a loopback URL.
    public_origin = get_public_url() if current_url.hostname in LOOPBACK_HOSTS else None
    origin = public_origin or f"{current_url.scheme}://{current_url.netloc}"
    st.code(f"{origin}{link.path}", None, wrap_lines=True)
    recipient = escape_markdown(link.name)
    st.caption(f"Send this to {recipient} alone. It works once, within a week, and is not shown again.")
    if urlsplit(origin).hostname in LOOPBACK_HOSTS:
        port = st.get_option("server.port")
        st.warning(
            "This link opens only on the dashboard's own machine. For other machines, restart it with that machine's "
            "network address in place of ADDRESS, then click **New link**:\n\n"
            f"`THINKWORTH_URL=http://ADDRESS:{port} thinkworth serve --host ADDRESS --port {port}`",
            icon=":material/lan:",
        )
