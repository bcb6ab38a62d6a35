"""Sign-in links, sessions and API tokens. A token is shown once, and only its hash is stored."""

import hashlib
import secrets
from datetime import timedelta
from typing import Literal, cast

from thinkworth.db import users
from thinkworth.db.store import Store
from thinkworth.db.tables import Credential, get_utc_now
from thinkworth.runner.auth.roles import Actor, Role

CredentialKind = Literal["link", "session", "api"]

SIGN_IN_PATH = "/sign-in"
LIFETIMES: dict[CredentialKind, timedelta] = {"link": timedelta(7), "session": timedelta(90), "api": timedelta(365)}


class CredentialStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: tuple[object, dict[str, users.UserCredential]] = None, {}

    def authenticate_token(self, token: str, kind: CredentialKind) -> Actor | None:
        row = self._get_rows().get(_hash_token(token))
        return Actor(row.user_id, row.name, cast(Role, row.role)) if row and _is_valid(row, kind) else None

    def list_signed_in_ids(self) -> set[str]:
        return {row.user_id for row in self._get_rows().values() if _is_valid(row, "session")}

    def issue_token(self, user_id: str, kind: CredentialKind, consumed_hash: str | None = None) -> str | None:
        """Return a new token, or None if the link with `consumed_hash` has already been used."""
        token, expires_at = secrets.token_urlsafe(32), get_utc_now() + LIFETIMES[kind]
        credential = Credential(hash=_hash_token(token), person_id=user_id, kind=kind, expires_at=expires_at)
        is_stored = users.add_credential(
            self._store, credential, replace_same_kind=kind != "session", consumed_hash=consumed_hash
        )
        return token if is_stored else None

    def open_session(self, link_token: str) -> str | None:
        """Exchange the single-use `link_token` for a session token."""
        actor = self.authenticate_token(link_token, "link")
        return self.issue_token(actor.id, "session", _hash_token(link_token)) if actor else None

    def close_session(self, token: str) -> None:
        if self.authenticate_token(token, "session"):
            users.delete_credential(self._store, _hash_token(token))

    def _get_rows(self) -> dict[str, users.UserCredential]:
        """Return the credentials by token hash, cached by store revision since every request reads them."""
        cached_revision, rows = self._cache
        if cached_revision != (current_revision := self._store.get_revision(users.CACHE_SCOPE)):
            rows = {row.hash: row for row in users.list_credentials(self._store)}
            self._cache = current_revision, rows
        return rows


def _is_valid(row: users.UserCredential, kind: CredentialKind) -> bool:
    return row.kind == kind and row.expires_at > get_utc_now()


def _hash_token(token: str) -> str:
    """Hash `token` with SHA-256. A token has 256 random bits, so a fast hash is sufficient."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
