"""Users and their token hashes."""

from datetime import datetime
from typing import NamedTuple

from sqlmodel import col, select

from thinkworth.db.sql import execute_sql, fetch_result
from thinkworth.db.store import Store
from thinkworth.db.tables import Credential, StoredUser, get_utc_now

CACHE_SCOPE = "users"
_DELETE_CREDENTIAL = "DELETE FROM credential WHERE hash = $hash"


class UserCredential(NamedTuple):
    hash: str
    kind: str
    expires_at: datetime
    user_id: str
    name: str
    role: str


def list_users(store: Store) -> list[StoredUser]:
    return store.fetch_models(select(StoredUser).order_by(col(StoredUser.created_at)))


def save_user(store: Store, user: StoredUser, *, revoke_credentials: bool = False) -> None:
    with store.begin_write(CACHE_SCOPE) as session:
        session.merge(user)
        if revoke_credentials:
            execute_sql(session, "DELETE FROM credential WHERE person_id = $id", id=user.id)


def list_credentials(store: Store) -> list[UserCredential]:
    """Return the credentials of unrevoked users."""
    query = "SELECT *, id AS user_id FROM credential JOIN person ON id = person_id WHERE revoked_at IS NULL"
    return store.fetch_result(query).to_rows(UserCredential)


def add_credential(
    store: Store, credential: Credential, *, replace_same_kind: bool = False, consumed_hash: str | None = None
) -> bool:
    """Store `credential`. With `consumed_hash`, delete that credential, or return False if it does not exist."""
    with store.begin_write(CACHE_SCOPE) as session:
        if consumed_hash and not fetch_result(session, _DELETE_CREDENTIAL, hash=consumed_hash).to_value(int):
            return False
        execute_sql(session, "DELETE FROM credential WHERE expires_at < $now", now=get_utc_now())
        if replace_same_kind:
            statement = "DELETE FROM credential WHERE person_id = $id AND kind = $kind"
            execute_sql(session, statement, id=credential.person_id, kind=credential.kind)
        session.add(credential)
    return True


def delete_credential(store: Store, token_hash: str) -> None:
    store.execute_write(_DELETE_CREDENTIAL, CACHE_SCOPE, hash=token_hash)
