"""User accounts: invitations, roles and revocation."""

import secrets
import threading
from typing import Literal, cast

from pydantic import BaseModel

from thinkworth.db import users
from thinkworth.db.store import Store
from thinkworth.db.tables import StoredUser, get_utc_now
from thinkworth.runner.auth.credentials import SIGN_IN_PATH, CredentialStore
from thinkworth.runner.auth.roles import OPERATOR, OWNER_ID, Actor, Role, get_current_actor, validate_name
from thinkworth.runner.errors import UserError
from thinkworth.runner.service.operations import operation

InvitedRole = Literal["viewer", "editor"]


class UserSummary(BaseModel):
    id: str
    name: str
    role: Role
    signed_in: bool  # true if the user has an unexpired browser session


class SignInLink(BaseModel):
    name: str
    path: str  # URL path, relative to the dashboard's URL


class UserService:
    def __init__(self, store: Store, credentials: CredentialStore) -> None:
        self._store, self._credentials, self._lock = store, credentials, threading.RLock()

    @operation("GET", "/me")
    def get_current_user(self) -> Actor:
        """Return the user that the token or session belongs to."""
        return get_current_actor()

    @operation("GET", "/people", "owner")
    def list_users(self) -> list[UserSummary]:
        """List the users who have access, the owner first."""
        signed_in_ids = self._credentials.list_signed_in_ids()
        return [
            UserSummary(id=user.id, name=user.name, role=cast(Role, user.role), signed_in=user.id in signed_in_ids)
            for user in self._list_active_users()
        ]

    @operation("POST", "/people", "owner")
    def invite_user(self, name: str, role: InvitedRole) -> SignInLink:
        """Add a user and return their sign-in link, which is single-use and expires after a week."""
        with self._lock:
            user = StoredUser(id=secrets.token_hex(8), name=self._validate_unique_name(name), role=role)
            users.save_user(self._store, user)
        return self.create_link(user.id)

    @operation("POST", "/people/{person_id}/link", "owner")
    def create_link(self, person_id: str) -> SignInLink:
        """Create a new sign-in link for a user, invalidating the previous one."""
        user = self._get_user(person_id)
        return SignInLink(name=user.name, path=f"{SIGN_IN_PATH}?token={self._credentials.issue_token(user.id, 'link')}")

    @operation("PUT", "/people/{person_id}", "owner")
    def update_user(self, person_id: str, name: str | None = None, role: InvitedRole | None = None) -> None:
        """Change a user's name or role. Existing history entries retain the old name."""
        with self._lock:
            user = self._get_user(person_id)
            if role and user.id == OWNER_ID:
                raise UserError(f"The owner's role cannot be changed (got role={role}). Omit role.")
            user.name = user.name if name is None else self._validate_unique_name(name, user.id)
            user.role = role or user.role
            users.save_user(self._store, user)

    @operation("DELETE", "/people/{person_id}", "owner")
    def revoke_user(self, person_id: str) -> None:
        """Revoke a user's links, sessions and token immediately. The owner is only signed out everywhere."""
        with self._lock:
            user = self._get_user(person_id)
            user.revoked_at = None if user.id == OWNER_ID else get_utc_now()
            users.save_user(self._store, user, revoke_credentials=True)

    @operation("POST", "/me/token", "viewer")
    def create_api_token(self) -> str:
        """Create an API token with the caller's role, valid for a year. It invalidates the previous token."""
        return self._credentials.issue_token(self._get_user(get_current_actor().id).id, "api") or ""

    def _list_active_users(self) -> list[StoredUser]:
        with self._lock:
            if not (all_users := users.list_users(self._store)):
                name = "Owner" if OPERATOR.name in ("root", "thinkworth") else OPERATOR.name
                users.save_user(self._store, owner := StoredUser(id=OWNER_ID, name=name, role="owner"))
                all_users = [owner]
        return sorted((user for user in all_users if not user.revoked_at), key=lambda user: user.id != OWNER_ID)

    def _get_user(self, user_id: str) -> StoredUser:
        for user in self._list_active_users():
            if user.id == user_id:
                return user
        raise UserError(f"There is no user with id {user_id!r}. List them with `thinkworth people list`.")

    def _validate_unique_name(self, raw_name: str, exclude_id: str | None = None) -> str:
        name = validate_name(raw_name)
        if any(user.name.casefold() == name.casefold() and user.id != exclude_id for user in self._list_active_users()):
            raise UserError(f"A user named {name} already exists. Create a new link for them, or choose another name.")
        return name
