"""Exceptions that are shown to users as a message, without a traceback."""

from thinkworth.db.errors import StoreUnavailableError as StoreUnavailableError
from thinkworth.db.errors import UserError as UserError


class PermissionDeniedError(UserError):
    """The user's role does not permit the operation."""


class ConflictError(UserError):
    """The record was modified after the writer read it."""


class RateLimitError(UserError):
    """A model server repeatedly returns HTTP 429."""


class ServerUnavailableError(UserError):
    """A model server does not respond. It may recover or be restarted."""
