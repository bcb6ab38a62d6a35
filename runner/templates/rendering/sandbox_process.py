"""The subprocess that renders an untrusted template. Requests and responses are JSON lines.

It runs as a script and imports no Thinkworth module, for fast startup and a minimal attack surface.
"""

import json
import re
import sys
import traceback
from datetime import datetime
from typing import Any, ClassVar, NoReturn

from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

# This limit terminates an orphaned process. A live parent process enforces a much lower limit.
MAX_ORPHAN_CPU_SECONDS = 60
MAX_QUOTED_CHARACTERS = 160


class GenerationTag(Extension):
    """The `{% generation %}` tag, which delimits the assistant's text for training and renders only its body."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> nodes.Node:
        line_number = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line_number)


class ChatEnvironment(SandboxedEnvironment):
    """The Jinja environment of transformers, except that lists are mutable: Kimi's templates call `append`."""

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols])
        self.filters["tojson"] = to_json
        self.globals["raise_exception"] = raise_exception

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        # By default Jinja renders nothing here, which would hide the unsafe access.
        raise SecurityError(f"it accesses the Python attribute {attribute!r}")


class FormattedList(list[str]):
    """A list that a template can iterate over, or print as `text`."""

    def __init__(self, items: list[str], text: str) -> None:
        super().__init__(items)
        self._text = text

    def __str__(self) -> str:
        return self._text


def to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def find_search_strings(tree: nodes.Template) -> list[str]:
    """Return the string literals that are the left operand of `in` or the first argument of a method call."""
    operands = [test.expr for test in tree.find_all(nodes.Compare) if test.ops[0].op in ("in", "notin")]
    method_calls = (call for call in tree.find_all(nodes.Call) if isinstance(call.node, nodes.Getattr))
    operands += [call.args[0] for call in method_calls if call.args]
    return sorted({node.value for node in operands if isinstance(node, nodes.Const) and isinstance(node.value, str)})


class RenderSession:
    def __init__(self) -> None:
        self._templates: list[Template] = []
        self._texts: list[str] = []
        self.current_text = ""  # the source that an error's line number refers to

    def compile(self, texts: list[str], is_strict: bool) -> dict[str, Any]:
        environment, trees, self._texts = ChatEnvironment(), [], texts
        if is_strict:
            environment.undefined = StrictUndefined
        for text in texts:
            self.current_text = text
            trees.append(environment.parse(text))
        self.current_text = texts[0]
        variables = meta.find_undeclared_variables(trees[0])
        assigned_names = sorted({name.name for name in trees[0].find_all(nodes.Name) if name.ctx != "load"} & variables)
        search_strings = find_search_strings(trees[0])
        for text, tree in zip(texts, trees, strict=True):
            self.current_text = text
            self._templates.append(environment.from_string(tree))
        return {"variables": sorted(variables), "assigned": assigned_names, "search_strings": search_strings}

    def render(
        self, index: int, variables: dict[str, Any], lists: dict[str, Any], now: str, limit: int
    ) -> dict[str, Any]:
        variables |= {name: FormattedList(*arguments) for name, arguments in lists.items()}
        parts, output_length, self.current_text = [], 0, self._texts[index]
        for part in self._templates[index].generate({"strftime_now": datetime.fromisoformat(now).strftime} | variables):
            output_length += len(part)
            if output_length > limit:
                raise SecurityError(f"its output exceeds the limit of {limit:,} characters")
            parts.append(part)
        # A Jinja string can contain a lone surrogate, which no terminal or database accepts.
        return {"prompt": "".join(parts).encode(errors="replace").decode()}


def handle_request(session: RenderSession, action: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        response: dict[str, Any] = getattr(session, action)(**arguments)
    except MemoryError as error:
        return {"rejected": format_error(error, "it exceeds the memory limit", session.current_text)}
    except RecursionError as error:
        return {"rejected": format_error(error, "it exceeds the recursion limit", session.current_text)}
    except (SecurityError, OverflowError) as error:
        return {"rejected": format_error(error, str(error), session.current_text)}
    except Exception as error:  # A template can raise any exception.
        return {"error": format_error(error, str(error) or type(error).__name__, session.current_text)}
    return response


def format_error(error: BaseException, cause: str, text: str) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    line_numbers = [line for frame, line in frames if frame.f_code.co_filename == "<template>"]
    if isinstance(error, TemplateSyntaxError):
        line_numbers, cause = [error.lineno], error.message or cause
    location = f" (line {line_numbers[-1]}){quote_line(text, line_numbers[-1])}" if line_numbers else ""
    return (cause[:500] + location).encode(errors="replace").decode()


def quote_line(text: str, line_number: int) -> str:
    """Return a clause that quotes a line of `text`, numbered from 1 as Jinja does, or "" if that line is blank."""
    line = "".join(re.split(r"\r\n|\r|\n", text)[line_number - 1 : line_number]).strip()
    ellipsis = "…" if len(line) > MAX_QUOTED_CHARACTERS else ""
    return line and f" in `{line[:MAX_QUOTED_CHARACTERS]}{ellipsis}`"


def limit_resources(memory_bytes: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_ORPHAN_CPU_SECONDS, MAX_ORPHAN_CPU_SECONDS))
    if sys.platform == "linux":  # macOS does not enforce RLIMIT_AS; only the parent's polling applies there.
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))


def main() -> None:
    limit_resources(int(sys.argv[1]))
    session = RenderSession()
    for line in sys.stdin:
        action, arguments = json.loads(line)
        print(json.dumps(handle_request(session, action, arguments)), flush=True)


if __name__ == "__main__":
    main()
