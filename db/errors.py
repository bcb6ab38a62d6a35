"""Errors that are shown to users as a message, not a traceback."""


class UserError(Exception):
    """An error that the user can correct. The message gives the cause and the next step."""


class StoreUnavailableError(UserError):
    """The database is temporarily unreachable or unwritable. A retry may succeed."""


class StoreError(UserError):
    """The database cannot be used."""
