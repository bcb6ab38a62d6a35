"""The current actor and role-based access control."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from thinkworth.runner.errors import PermissionDeniedError, UserError
from thinkworth.runner.llama.client.stream import fix_surrogates

# Each role includes the permissions of the preceding roles. The operator is any user who can read the data directory.
ROLE_HIERARCHY = ("viewer", "editor", "owner", "operator")
Role = Literal["viewer", "editor", "owner", "operator", "worker"]
MAX_NAME_LENGTH = 100

_DENIAL_HINTS: dict[Role, str] = {
    "viewer": "Use a user's token.",
    "editor": "Ask the owner to make you an editor.",
    "owner": "Ask the owner to do it.",
    "operator": "The operator runs commands on the dashboard's machine.",
    "worker": "Use the worker token.",
}


@dataclass(frozen=True)
class Actor:
    id: str
    name: str
    role: Role

    def has_role(self, role: Role) -> bool:
        if "worker" in (role, self.role):
            return self.role in (role, "operator")
        return ROLE_HIERARCHY.index(self.role) >= ROLE_HIERARCHY.index(role)

    def require_role(self, role: Role) -> None:
        if not self.has_role(role):
            raise PermissionDeniedError(f"This requires the {role} role (got {self.role}). {_DENIAL_HINTS[role]}")


def _get_account_name() -> str:
    with suppress(KeyError, OSError):  # a container's UID may have no account name
        return getpass.getuser()
    return "operator"


OWNER_ID = "owner"
OPERATOR = Actor(OWNER_ID, _get_account_name(), "operator")
WORKER = Actor("worker", "worker", "worker")

_actor: ContextVar[Actor | None] = ContextVar("actor", default=None)


def get_current_actor() -> Actor:
    """Return the actor set by `use_actor`. There is no default, and a new thread starts without an actor."""
    if (actor := _actor.get()) is None:
        raise PermissionDeniedError("This call has no actor. Sign in or, in code, wrap it in `use_actor(actor)`.")
    return actor


@contextmanager
def use_actor[T: Actor | None](actor: T) -> Iterator[T]:
    """Set the current actor in this context. `actor=None` clears an inherited actor."""
    token = _actor.set(actor)
    try:
        yield actor
    finally:
        _actor.reset(token)


def resolve_author(requested_name: str = "") -> str:
    """Return the actor's name, or `requested_name` if it is set and the actor is the operator."""
    actor = get_current_actor()
    return validate_name(requested_name) if actor.role == "operator" and requested_name.strip() else actor.name


def validate_name(raw_name: str) -> str:
    if not 0 < len(name := " ".join(fix_surrogates(raw_name).split())) <= MAX_NAME_LENGTH:
        raise UserError(f"A user's name must have 1 to {MAX_NAME_LENGTH} characters (got {len(name)}).")
    return name
