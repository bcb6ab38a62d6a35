"""Recording and reading the change history. A subject is "run:ID", "set:NAME" or "template:NAME"."""

from datetime import datetime

from pydantic import BaseModel

from thinkworth.db import changes
from thinkworth.db.store import Store
from thinkworth.runner.auth.roles import resolve_author
from thinkworth.runner.llama.client.stream import fix_surrogates
from thinkworth.runner.service.operations import operation


class ChangeRecord(BaseModel, from_attributes=True):
    summary: str
    who: str
    created_at: datetime


def record_change(store: Store, subject: str, summary: str, author: str = "") -> None:
    """Append `summary` to the history of `subject`, outside any write transaction. Only the operator sets `author`."""
    changes.add_change(store, subject, fix_surrogates(summary), resolve_author(author))


def list_changes(store: Store, subject: str) -> list[ChangeRecord]:
    """Return the history of `subject`, newest first."""
    return [ChangeRecord.model_validate(change) for change in changes.select_changes(store, subject)]


def move_changes(store: Store, subject: str, new_subject: str) -> None:
    """Reassign the history of `subject` to `new_subject` after a set or template is renamed."""
    changes.rename_subject(store, subject, new_subject)


class ChangeLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    @operation("GET", "/changes")
    def list_changes(self, subject: str) -> list[ChangeRecord]:
        """Return who changed a subject and when, newest first. `subject` is run:ID, set:NAME or template:NAME."""
        return list_changes(self._store, subject)
