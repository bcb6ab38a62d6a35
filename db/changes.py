"""The audit log of changes to runs, question sets and saved templates."""

from sqlmodel import col, select

from thinkworth.db.sql import get_next_id
from thinkworth.db.store import Store
from thinkworth.db.tables import Change

CACHE_SCOPE = "changes"


def add_change(store: Store, subject: str, summary: str, author: str) -> None:
    with store.begin_write(CACHE_SCOPE) as session:
        session.add(Change(id=get_next_id(session, Change), subject=subject, summary=summary, who=author))


def select_changes(store: Store, subject: str) -> list[Change]:
    """Return the subject's changes, newest first."""
    return store.fetch_models(select(Change).where(Change.subject == subject).order_by(col(Change.id).desc()))


def rename_subject(store: Store, subject: str, new_subject: str) -> None:
    store.execute_write(
        "UPDATE change SET subject = $new WHERE subject = $old", CACHE_SCOPE, old=subject, new=new_subject
    )
