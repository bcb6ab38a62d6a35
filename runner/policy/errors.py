"""The error for an unusable policy file or request."""

from thinkworth.runner.errors import UserError


class PolicyError(UserError, ValueError):
    """A policy file cannot be used, or a request is not a chat request."""
