"""Remove credentials, headers and client options from a logged request body."""

import re
from functools import lru_cache
from typing import Any

REDACTED_TEXT = "[API key removed]"
_SECRET_KEY_PATTERN = re.compile(
    r"(?:api|access|subscription|private|public|virtual|license)[-_]?key|header|authoriz|secret|password|credential|cookie"
    r"|^(?:token|key|auth)$|(?:access|auth|bearer|session|refresh|api|ad|hf)[-_]?token$"
    r"|^(?:api_base|api_version|base_url|timeout|max_retries|extra_query|proxy_server_request)$|^(?:litellm|aws)_",
    re.IGNORECASE,
)
_API_KEY_PATTERN = re.compile(
    r"(?<![\w-])(?:sk-(?=[\w-]{0,200}\d)[\w-]{20,}|(?:hf|gsk|ghp)_[A-Za-z0-9]{30,}|AIza[\w-]{35}|AKIA[A-Z0-9]{16}"
    r"|Bearer (?=[\w.~+/-]{0,200}\d)[\w.~+/-]{20,}=*)",
    re.ASCII,
)
_API_KEY_PREFIXES = ("sk-", "hf_", "gsk_", "ghp_", "AIza", "AKIA", "Bearer ")
# The keys inside these fields are model input, such as a tool's parameter named "password".
_PROMPT_FIELDS = (
    *("messages", "tools", "functions"),
    *("response_format", "json_schema", "guided_json", "structured_outputs", "format"),
)


def redact_request(body: dict[str, Any]) -> dict[str, Any]:
    """Return `body` without secret fields, and with each API key in its text replaced by REDACTED_TEXT."""
    return {
        key: _redact_value(value, removes_keys=key not in _PROMPT_FIELDS)
        for key, value in body.items()
        if not _is_secret_key(key)
    }


@lru_cache(maxsize=1024)
def _is_secret_key(key: str) -> bool:
    return _SECRET_KEY_PATTERN.search(key) is not None


def redact_text(text: str) -> str:
    for prefix in _API_KEY_PREFIXES:  # much faster than the pattern
        if prefix in text:
            return _API_KEY_PATTERN.sub(REDACTED_TEXT, text)
    return text


def _redact_value(value: Any, *, removes_keys: bool) -> Any:
    if isinstance(value, str):
        return redact_text(value)
    if isinstance(value, list):
        return [_redact_value(item, removes_keys=removes_keys) for item in value]
    if isinstance(value, dict):
        return {
            key: _redact_value(item, removes_keys=removes_keys)
            for key, item in value.items()
            if not (removes_keys and _is_secret_key(key))
        }
    return value
