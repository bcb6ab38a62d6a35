"""Parse and validate extra llama-server flags, such as a quantised cache or a LoRA."""

import csv
import io
import os
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.resolver import hash_files
from thinkworth.runner.paths import expand_path

_RESERVED_FLAGS = {
    "choose the model with --model": "-m --model -mu --model-url -hf -hfr --hf-repo -hff --hf-file -dr --docker-repo",
    "choose the template with --template": "--chat-template --chat-template-file --no-jinja",
    "use --slots and --context": "-np --parallel -c --ctx-size",
    "use --thinking and --budget-message": "--reasoning-budget --reasoning-budget-message",
    "the server is private, and flags are stored with the run": (
        "--host --port --api-key --api-key-file --api-prefix --slot-save-path -hft --hf-token"
    ),
}
_LIST_FLAGS = {"--lora", "--control-vector"}
_SCALED_LIST_FLAGS = {"--lora-scaled", "--control-vector-scaled"}
_INPUT_FLAGS = {
    *_LIST_FLAGS,
    *_SCALED_LIST_FLAGS,
    *("-md", "--model-draft", "--spec-draft-model", "-mm", "--mmproj", "-lcs", "--lookup-cache-static"),
    *("--grammar-file", "-jf", "--json-schema-file", "--ui-config-file", "--webui-config-file", "--mcp-servers-config"),
    *("--ssl-key-file", "--ssl-cert-file", "--path", "--media-path", "--video-ffmpeg-dir"),
}
_OUTPUT_FLAGS = {"--log-file", "--log-prompts-dir", "-lcd", "--lookup-cache-dynamic"}


def get_clean_environment() -> dict[str, str]:
    """Return the environment without LLAMA_* variables, which would set unrecorded server options."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}


def parse_flags(text: str) -> tuple[str, ...]:
    """Split `text` with shell syntax. Paths become absolute, since the server has its own working directory."""
    try:
        arguments = shlex.split(text)
    except ValueError as error:
        raise UserError(f"Cannot parse --flags {text!r}: {error}. Use shell quoting.") from error
    if arguments and not arguments[0].startswith("-"):
        raise UserError(f'--flags must start with a flag, as in "--cache-type-k q8_0" (got {text!r}).')
    for argument in arguments:
        for hint, names in _RESERVED_FLAGS.items():
            if argument.replace("_", "-").partition("=")[0] in names.split():
                raise UserError(f"Thinkworth sets {argument} itself: {hint}.")
    return tuple(_resolve_paths(flag, argument) for flag, argument in _pair_with_flags(arguments))


def fingerprint_flags(flags: Sequence[str]) -> list[str]:
    """Return `flags` and the hashes of their input files, including FILE:SCALE and list entries."""
    paths = (Path(path) for flag, path in list_paths(flags) if flag not in _OUTPUT_FLAGS)
    return [*flags, *(hash_files(path) for path in paths if path.is_absolute() and path.is_file())]


def list_paths(flags: Sequence[str]) -> list[tuple[str, str]]:
    """Return (flag, argument) for every possible path, with lists split and scales removed."""
    return [(flag, path) for flag, argument in _pair_with_flags(flags) for path, _ in _split_paths(flag, argument)]


def check_input_files(flags: Sequence[str]) -> None:
    for flag, path in list_paths(flags):
        if flag in _INPUT_FLAGS and not (Path(path).is_absolute() and Path(path).exists()):
            hint = "Write FILE:SCALE with no colon in the path." if flag in _SCALED_LIST_FLAGS else "Correct the path."
            raise UserError(f"{flag} names {path!r}, which does not exist. {hint}")


def _pair_with_flags(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield (preceding flag, argument) pairs. As in llama-server, underscores in a flag become hyphens."""
    return ((flag.replace("_", "-"), argument) for flag, argument in pairwise(["", *arguments]))


def _split_paths(flag: str, value: str) -> list[tuple[str, str]]:
    """Split a flag's value into (path, ":SCALE" or "") pairs. llama-server reads a list as one row of CSV."""
    if flag not in _LIST_FLAGS | _SCALED_LIST_FLAGS:
        return [(value, "")]
    items = next(csv.reader([value.replace("\n", " ")]), [])
    if flag in _LIST_FLAGS:
        return [(item, "") for item in items]
    return [(path, colon + scale) for path, colon, scale in (item.partition(":") for item in items)]


def _resolve_paths(flag: str, value: str) -> str:
    if flag not in _INPUT_FLAGS | _OUTPUT_FLAGS:
        # A newer build may have file flags that are not listed here. A bare word such as q8_0 is never a path.
        return str(expand_path(value).absolute()) if set(value) & set("./") and expand_path(value).is_file() else value
    items = []
    for name, scale in _split_paths(flag, value):
        # A missing input is left unchanged. check_input_files reports it on the host that starts the server.
        is_resolvable = name and (flag in _OUTPUT_FLAGS or expand_path(name).exists())
        items.append(f"{expand_path(name).absolute() if is_resolvable else name}{scale}")
    if flag not in _LIST_FLAGS | _SCALED_LIST_FLAGS:
        return items[0]
    csv.writer(row := io.StringIO(), lineterminator="").writerow(items)
    return row.getvalue()


def get_flag_value(flags: Sequence[str], *names: str) -> str | None:
    """Return the value of the last flag with one of `names`, since llama-server ignores earlier occurrences."""
    return next((argument for flag, argument in reversed(list(_pair_with_flags(flags))) if flag in names), None)


def has_flag(flags: Sequence[str], *names: str) -> bool:
    return any(argument.replace("_", "-") in names for argument in flags)
