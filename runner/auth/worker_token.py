"""The token file that a dashboard shares with external workers."""

import secrets
from pathlib import Path

from thinkworth.runner import paths
from thinkworth.runner.errors import UserError

MIN_TOKEN_LENGTH = 32
_TOKEN_HINT = "Copy the file that the dashboard creates at its --worker-token-file."


def ensure_token_file(file: Path) -> str:
    """Return the token in `file`, creating the file if it is missing. Deleting the file rotates the token."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with paths.write_atomically(file) as temp_path:
            temp_path.touch(mode=0o600)
            temp_path.write_text(secrets.token_urlsafe(32))
    return read_token(file)


def read_token(file: Path) -> str:
    try:
        token = file.read_text(errors="replace").strip()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. {_TOKEN_HINT}") from error
    if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise UserError(f"{file} must contain a token of at least {MIN_TOKEN_LENGTH} ASCII characters. {_TOKEN_HINT}")
    return token
