"""Render a template in a subprocess, with limits on CPU time, memory and output."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.probes import PROBES, QUESTION, Body
from thinkworth.runner.templates.template import Template
from thinkworth.runner.templates.transforms import map_messages, to_text_block

# The limit is on CPU time, not wall time, so that a valid template is not rejected on a machine under load.
MAX_CPU_SECONDS = 2.0
CPU_SECONDS_PER_RENDERING = 0.01
MAX_MEMORY_BYTES = 512 * 2**20
MAX_TEMPLATE_CHARACTERS = 200_000
# The output limit is this value plus twice the length of the request.
MAX_OUTPUT_CHARACTERS = 100_000
_POLL_INTERVAL_SECONDS = 0.05
LAYOUT_SOURCE = "layout"  # the `source` of a prompt layout, in which an undefined value is an error


class TemplateCompileError(UserError):
    def __init__(self, template: Template, cause: str) -> None:
        super().__init__(f"The template {template.name} is not valid Jinja: {cause}. Correct it and try again.")
        self.template, self.cause = template, cause


class TemplateRejectedError(UserError):
    def __init__(self, template: Template, cause: str) -> None:
        super().__init__(
            f"The template {template.name} was rejected: {cause}. Remove that code, or use the model's own template."
        )
        self.cause = cause


class Rendering(NamedTuple):
    """A prompt or a render error."""

    prompt: str = ""
    error: str | None = None


Renderer = Callable[[Body], Rendering]


class Sandbox:
    """One compiled template. `variables` lists its undeclared variables."""

    def __init__(self, template: Template, process: subprocess.Popen[bytes]) -> None:
        self.template = template
        self.variables: list[str] = []
        self.assigned_variables: list[str] = []  # The subset of `variables` that the template also sets.
        self.search_strings: list[str] = []  # Literals that the template may search messages for, such as /no_think.
        self._process = process
        self.needs_blocks = False
        self._cpu_limit_seconds = MAX_CPU_SECONDS
        self._exit_reason = "its process exited unexpectedly"

    def compile_template(self) -> None:
        texts = [self.template.text, *filter(None, [self.template.tool_text])]
        if (length := max(map(len, texts))) > MAX_TEMPLATE_CHARACTERS:
            cause = f"its text must have at most {MAX_TEMPLATE_CHARACTERS:,} characters (got {length:,})"
            raise TemplateRejectedError(self.template, cause)
        is_layout = self.template.source == LAYOUT_SOURCE
        response = self._send_request("compile", texts=texts, is_strict=is_layout)
        if "error" in response:
            raise TemplateCompileError(self.template, response["error"])
        self.variables, self.assigned_variables = response["variables"], response["assigned"]
        self.search_strings = response["search_strings"]
        # Vision models' templates may read only content blocks, which their processors and llama-server both send.
        if not is_layout and QUESTION not in self.render(PROBES["plain"]).prompt:
            self.needs_blocks = QUESTION in self.render(map_messages(PROBES["plain"], to_text_block)).prompt

    def render(self, body: Body, now: datetime | None = None, *, allow_blocks: bool = True) -> Rendering:
        """Render the `messages`, `tools` and `chat_template_kwargs` of `body`.

        With `allow_blocks`, strings are wrapped in content blocks for a template that reads only blocks.
        """
        as_blocks = allow_blocks and self.needs_blocks
        bos_token, eos_token = self.template.tokens
        variables = {
            "messages": (map_messages(body, to_text_block) if as_blocks else body)["messages"],
            "add_generation_prompt": body.get("add_generation_prompt", True),
            "bos_token": bos_token,
            "eos_token": eos_token,
            **({"tools": body["tools"]} if body.get("tools") else {}),
            **body.get("chat_template_kwargs", {}),
        }
        return self.render_variables(variables, {}, now, 1 if self.template.tool_text and body.get("tools") else 0)

    def render_variables(
        self,
        variables: dict[str, Any],
        lists: Mapping[str, tuple[Sequence[str], str]],
        now: datetime | None = None,
        text_index: int = 0,
    ) -> Rendering:
        """Render `variables`. Each entry of `lists` is a further variable: its items, and the text that it prints."""
        self._cpu_limit_seconds += CPU_SECONDS_PER_RENDERING
        response = self._send_request(
            "render",
            index=text_index,
            variables=variables,
            lists=lists,
            now=(now or datetime.now()).isoformat(),
            limit=MAX_OUTPUT_CHARACTERS + 2 * len(json.dumps(variables)),
        )
        return Rendering(**response)

    def enforce_limits(self, stop_event: threading.Event) -> None:
        with suppress(psutil.NoSuchProcess):
            child = psutil.Process(self._process.pid)
            while not stop_event.wait(_POLL_INTERVAL_SECONDS):
                if sum(child.cpu_times()[:2]) > self._cpu_limit_seconds:
                    self._exit_reason = f"it exceeds the CPU time limit of {MAX_CPU_SECONDS:g} seconds"
                elif child.memory_info().rss > MAX_MEMORY_BYTES:
                    self._exit_reason = f"it exceeds the memory limit of {MAX_MEMORY_BYTES >> 20} MB"
                else:
                    continue
                self._process.kill()
                return

    def _send_request(self, action: str, **arguments: Any) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([action, arguments]).encode() + b"\n")
            self._process.stdin.flush()
        line = self._process.stdout.readline()
        response: dict[str, Any] = json.loads(line) if line.endswith(b"\n") else {"rejected": self._exit_reason}
        if "rejected" in response:
            raise TemplateRejectedError(self.template, response["rejected"])
        return response


_sandbox_cache: ContextVar[tuple[ExitStack, dict[Template, Sandbox]] | None] = ContextVar("sandboxes", default=None)


@contextmanager
def reuse_sandboxes() -> Iterator[None]:
    """Reuse one process per template within this context: startup takes longer than all its renderings."""
    with ExitStack() as stack:
        token = _sandbox_cache.set(_sandbox_cache.get() or (stack, {}))
        stack.callback(_sandbox_cache.reset, token)
        yield


def open_sandbox(template: Template) -> AbstractContextManager[Sandbox]:
    if (cache := _sandbox_cache.get()) is None:
        return _start_sandbox(template)
    stack, sandboxes = cache
    cache_key = template.model_copy(update={"vocabulary": None})  # The vocabulary does not affect rendering.
    if cache_key not in sandboxes:
        sandboxes[cache_key] = stack.enter_context(_start_sandbox(template))
    sandboxes[cache_key].template = template
    return nullcontext(sandboxes[cache_key])


@contextmanager
def _start_sandbox(template: Template) -> Iterator[Sandbox]:
    # The child inherits no secrets, only the variables needed to import Jinja and get the local date.
    environment = {name: os.environ[name] for name in ("SYSTEMROOT", "TZ", "LD_LIBRARY_PATH") if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    command = [sys.executable, "-S", "-P", str(Path(__file__).with_name("sandbox_process.py")), str(MAX_MEMORY_BYTES)]
    pipe, stop_event = subprocess.PIPE, threading.Event()
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment) as process:
        sandbox = Sandbox(template, process)
        threading.Thread(target=sandbox.enforce_limits, args=[stop_event], daemon=True).start()
        try:
            sandbox.compile_template()
            yield sandbox
        finally:
            stop_event.set()
            process.kill()
            with suppress(BrokenPipeError):  # Closing flushes a request that a killed child never read.
                assert process.stdin
                process.stdin.close()


def require_prompt(template: Template, rendering: Rendering) -> str:
    """Return the prompt of `rendering`, or raise UserError if it failed."""
    if error := rendering.error:
        raise UserError(f"The template {template.name} cannot render this conversation: {error}. Change either one.")
    return rendering.prompt
