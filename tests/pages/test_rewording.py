"""Messages shown on pages contain no command-line advice or default pydantic text."""

import ast
import re
from pathlib import Path

import pytest
from support.browser import CLI_ADVICE_PATTERN

from thinkworth.pages import rewording
from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.table import Fix, ImportProblem, build_import_error
from thinkworth.runner.service.queue.submission import RunRequest
from thinkworth.runner.validation import translate_validation_errors

ROOT = Path(__file__).parents[2]
TERMINAL_ONLY_FILES = re.compile(
    r"runner/cli/.+|runner/service/(backups|operations)|runner/api/(client|worker_process)|runner/auth/worker_token"
    r"|runner/llama/(server/flags|installation/installer)|runner/processes|db/(backup|store)"
    r"|runner/worker/main|pages/rewording"
)
EXEMPT_MESSAGES = (
    "Name what to remove with",  # the setup command
    "with curl, use",  # the API
    "--column 7",  # part of a message that is tested below
    "If you are the owner, the link is in the terminal",  # a signed-out owner's only sign-in method
    "thinkworth serve --host ADDRESS",  # how to make an invitation reachable
)


def list_strings(node):
    """Yield string literals except docstrings, with 7 substituted for each f-string field."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "7" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from list_strings(child)


def test_command_line_advice_has_browser_replacement():
    messages = [
        text
        for package in ("db", "pages", "runner")
        for path in (ROOT / package).rglob("*.py")
        if not TERMINAL_ONLY_FILES.fullmatch(path.relative_to(ROOT).with_suffix("").as_posix())
        for text in list_strings(ast.parse(path.read_text()))
        if " " in text and CLI_ADVICE_PATTERN.search(text) and not any(part in text for part in EXEMPT_MESSAGES)
    ]
    messages.append(
        str(build_import_error("a.csv", [ImportProblem(None, "", "No answers.", [Fix("use it", {"Key": "answer"})])]))
    )
    assert [text for text in map(rewording.reword_for_browser, messages) if CLI_ADVICE_PATTERN.search(text)] == []
    unused_patterns = [
        pattern for pattern in rewording._REPLACEMENTS if not any(re.search(pattern, text) for text in messages)
    ]
    assert unused_patterns == []


def test_user_supplied_flags_are_unchanged():
    text = 'There is no template called "--ctx-size 8 -- thinkworth run".'
    assert rewording.reword_for_browser(text) == text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"repeats": 0}, "repeats: must be at least 1 (got 0)"),
        ({"limit": "few"}, "limit: must be an integer"),
        ({"budget_message": ""}, "budget_message: must not be empty"),
        ({"sampling": 3}, "sampling: must be an object"),
        ({"models": ["a", None]}, "models.2: must be text"),
    ],
)
def test_validation_errors_use_custom_messages(settings, expected):
    with pytest.raises(UserError) as error_info, translate_validation_errors("the settings"):
        RunRequest(**settings)
    assert str(error_info.value) == f"Correct the settings:\n  {expected}"
