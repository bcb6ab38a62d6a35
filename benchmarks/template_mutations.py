"""Check single edits of chat templates against their originals: `python benchmarks/template_mutations.py FILE...`.

Edits are seeded mutations of the source. Whether one changes the rendering is decided by random conversations, which
share no code or text with the check's probes. Exits 1 if such an edit is not reported, or a neutral one is.
"""

import argparse
import json
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from operator import ne
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.loader import load_template
from thinkworth.runner.templates.rendering.sandbox_process import ChatEnvironment
from thinkworth.runner.templates.template import Template

REQUEST_COUNT = 400
_TAG = re.compile(r"""\{#.*?#\}|\{[{%](?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.)*?[%}]\}""", re.DOTALL)
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
# Each operator is a scope, a pattern and a replacement. Scopes: string literals, code, whole tags, text between tags.
OPERATORS: dict[str, list[tuple[str, str, str]]] = {
    "literal": [
        ("string", r"\\n|\n", ""),
        ("string", r"\\n|\n", r"\\\\n"),
        ("string", r"\\n|\n", r"\\n\\n"),
        ("string", r"(?<=[a-z]{2})[a-z]", ""),
        ("string", r"<[^<>\s'\"]+>", ""),
        ("string", r" ", ""),
        ("text", r"(?<=[a-z]{2})[a-z]|<[^<>\s]+>", ""),
    ],
    "whitespace control": [
        ("tag", r"(?<=^\{[{%])-", ""),
        ("tag", r"-(?=[%}]\}$)", ""),
        ("tag", r"(?<=^\{[{%])(?= )", "-"),
        ("tag", r"(?<= )(?=[%}]\}$)", "-"),
        ("text", r"\n", "\n\n"),
    ],
    "condition": [
        ("tag", r"^(\{%-? (?:el)?if )(.*?)( -?%\})$", r"\1not (\2)\3"),
        ("tag", r"^(\{%-? (?:el)?if )(.*?)( -?%\})$", r"\1true\3"),
        ("tag", r"^(\{%-? (?:el)?if )(.*?)( -?%\})$", r"\1false\3"),
        ("code", r" and ", " or "),
        ("code", r" or ", " and "),
        ("code", r" > ", " >= "),
        ("code", r" == ", " != "),
        ("code", r"loop\.first", "loop.last"),
        ("code", r"loop\.index0", "loop.index"),
        ("code", r"\b[01]\b", "2"),
        ("tag", r"^(\{%-? for \w+ in [\w.]+)( -?%\})$", r"\1[:1]\2"),
    ],
    "filter": [
        ("tag", r" ?\| ?(?:tojson|trim|string|safe)(?:\([^()]*\))?", ""),
        ("tag", r"\.[lr]?strip\([^()]*\)", ""),
        ("tag", r"tojson(?:\([^()]*\))?", "tojson(ensure_ascii=true)"),
        ("tag", r"^(\{\{-? )(.*?)( -?\}\})$", r"\1(\2) | trim\3"),
        ("tag", r"^(\{\{-? )(.*?)( -?\}\})$", r"\1(\2) | e\3"),
    ],
    "deleted statement": [("tag", r"^(?:\{\{|\{%-? set ).*", "")],
    "doubled statement": [("tag", r"^(?:\{\{|\{%-? set ).*", r"\g<0>\g<0>")],
}


@dataclass(frozen=True)
class Edit:
    operator: str
    description: str
    text: str


def find_spans(source: str) -> dict[str, list[tuple[int, int]]]:
    spans: dict[str, list[tuple[int, int]]] = {"tag": [], "string": [], "code": [], "text": []}
    text_start = 0
    for tag in _TAG.finditer(source):
        spans["text"].append((text_start, tag.start()))
        text_start, code_start = tag.end(), tag.start()
        if tag[0].startswith("{#"):
            continue
        spans["tag"].append(tag.span())
        for string in _STRING.finditer(source, *tag.span()):
            spans["string"].append(string.span())
            spans["code"].append((code_start, string.start()))
            code_start = string.end()
        spans["code"].append((code_start, tag.end()))
    return spans


def generate_edits(source: str, seed: int) -> Iterator[Edit]:
    """Yield distinct single edits of `source` that compile, in round-robin order over `OPERATORS`."""
    generator, spans = random.Random(seed), find_spans(source)
    candidates: dict[str, list[tuple[int, int, str]]] = {operator: [] for operator in OPERATORS}
    for operator, substitutions in OPERATORS.items():
        for scope, pattern, replacement in substitutions:
            matches = [
                (start + match.start(), start + match.end(), match.expand(replacement))
                for start, end in spans[scope]
                for match in re.finditer(pattern, source[start:end], re.DOTALL)
            ]
            # A long default prompt would otherwise supply most of the edits.
            candidates[operator] += generator.sample(matches, min(len(matches), 30))
        generator.shuffle(candidates[operator])
    seen_texts = {source}
    while any(candidates.values()):
        for operator in filter(candidates.__getitem__, OPERATORS):
            start, end, replacement = candidates[operator].pop()
            text = source[:start] + replacement + source[end:]
            if text not in seen_texts and is_valid_jinja(text):
                seen_texts.add(text)
                line_number = source.count("\n", 0, start) + 1
                yield Edit(operator, f"line {line_number}: {source[start:end][:70]!r} to {replacement[:70]!r}", text)


def generate_neutral_edits(source: str, seed: int) -> Iterator[Edit]:
    """Yield edits that cannot change any rendering: a comment, other quotes, and a renamed loop variable."""
    generator, spans = random.Random(seed), find_spans(source)
    stripping_tags = [span for span in spans["tag"] if source.startswith(("{%-", "{{-"), span[0])]
    start, _ = generator.choice(stripping_tags or [(0, 0)])
    comment = "{#- a comment #}" if start else "{# a comment #}"
    yield Edit("comment", f"at index {start}", source[:start] + comment + source[start:])
    start, end = generator.choice(
        [span for span in spans["string"] if not {"'", '"'} & set(source[slice(*span)][1:-1])]
    )
    quote = '"' if source[start] == "'" else "'"
    yield Edit(
        "quoting", f"at index {start}", source[:start] + quote + source[start + 1 : end - 1] + quote + source[end:]
    )
    targets = [loop.target for loop in ChatEnvironment().parse(source).find_all(nodes.For)]
    name, text = next(target.name for target in targets if isinstance(target, nodes.Name)), source
    for start, end in reversed(spans["code"]):
        text = text[:start] + re.sub(rf"(?<![\w.]){name}\b", "renamed", text[start:end]) + text[end:]
    yield Edit("renaming", name, text)


def is_valid_jinja(text: str) -> bool:
    try:
        ChatEnvironment().parse(text)
    except TemplateSyntaxError:
        return False
    return True


class RequestGenerator:
    """Random template variables: mostly well-formed conversations, in every encoding that clients use."""

    WORDS = ("ship", "the", "violet", "42", "Grüße", "東京の天気", "it's", '"so"', "a<b", "x&y", "\n", "\t", "C:\\tmp")

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def draw_boolean(self, probability: float) -> bool:
        return self.random.random() < probability

    def generate_text(self) -> str:
        paddings = ["", "", "", "", " ", "\n", "\n\n"]
        words = " ".join(self.random.choices(self.WORDS, k=self.random.randint(1, 6)))
        keyword = self.random.choice([" /think", " /no_think", " /nothink"]) if self.draw_boolean(0.05) else ""
        return self.random.choice(paddings) + words + self.random.choice(paddings) + keyword

    def generate_value(self, depth: int = 0) -> Any:
        generators: list[Callable[[], Any]] = [
            self.generate_text,
            self.generate_text,
            self.random.random,
            lambda: self.draw_boolean(0.5),
        ]
        if depth < 2:
            generators += [lambda: [self.generate_value(depth + 1)], lambda: self.generate_object(depth + 1)]
        return self.random.choice(generators)()

    def generate_object(self, depth: int = 0) -> dict[str, Any]:
        return {f"key{index}": self.generate_value(depth) for index in range(self.random.randint(0, 3))}

    def generate_schema(self, depth: int = 0) -> dict[str, Any]:
        schema_types = ["string", "integer", "number", "boolean", *(["array", "object"] if depth < 3 else [])]
        schema: dict[str, Any] = {"type": self.random.choice(schema_types) if depth else "object"}
        if depth and self.draw_boolean(0.7):
            schema["description"] = self.generate_text()
        if schema["type"] == "string" and self.draw_boolean(0.3):
            schema["enum"] = ["red", "绿", "blue"]
        if schema["type"] == "array":
            schema["items"] = self.generate_schema(depth + 1)
        if schema["type"] == "object":
            names = [f"key{index}" for index in range(self.random.randint(0, 3))]
            schema["properties"] = {name: self.generate_schema(depth + 1) for name in names}
            if self.draw_boolean(0.8):
                schema["required"] = names[: self.random.randint(0, 3)]
        return schema

    def generate_message(self, role: str) -> dict[str, Any]:
        content: Any = "" if self.draw_boolean(0.05) else self.generate_text()
        if self.draw_boolean(0.03):
            content = [{"type": "text", "text": self.generate_text()} for _ in range(self.random.randint(1, 2))]
        message = {"role": role, "content": content}
        if role == "assistant" and self.draw_boolean(0.6):
            if isinstance(content, str) and self.draw_boolean(0.35):
                message["content"] = f"<think>{self.generate_text()}</think>{content}"
            else:
                message["thinking" if self.draw_boolean(0.15) else "reasoning_content"] = self.generate_text()
        return message

    def generate_tool_step(self, as_string: bool) -> list[dict[str, Any]]:
        message, calls, results = self.generate_message("assistant"), [], []
        if self.draw_boolean(0.5):
            message["content"] = None if self.draw_boolean(0.3) else ""
        for index in range(self.random.choice([1, 1, 1, 2, 3])):
            arguments = json.dumps(self.generate_object(), ensure_ascii=False) if as_string else self.generate_object()
            call_id, name = f"id{self.random.randrange(10**7):07}", f"tool{index}"
            calls.append({"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}})
            results.append(self.generate_message("tool") | {"tool_call_id": call_id, "name": name})
        return [message | {"tool_calls": calls}, *results]

    def generate_request(self) -> dict[str, Any]:
        has_tools, as_string = self.draw_boolean(0.5), self.draw_boolean(0.25)
        messages = [self.generate_message("system")] if self.draw_boolean(0.5) else []
        for _ in range(self.random.randint(1, 3)):
            messages.append(self.generate_message("user"))
            while has_tools and self.draw_boolean(0.45):
                messages += self.generate_tool_step(as_string)
            messages.append(self.generate_message("assistant"))
        is_finished = self.draw_boolean(0.15)
        if not is_finished:
            messages.pop()
        if self.draw_boolean(0.12):
            role = self.random.choice(["system", "user", "assistant"])
            messages.insert(self.random.randint(0, len(messages)), self.generate_message(role))
        request = {"messages": messages, "add_generation_prompt": not is_finished or self.draw_boolean(0.2)}
        if has_tools:
            functions = [
                {"name": f"tool{index}", "description": self.generate_text(), "parameters": self.generate_schema()}
                for index in range(self.random.randint(1, 3))
            ]
            request["tools"] = [{"type": "function", "function": function} for function in functions]
        if self.draw_boolean(0.8):
            is_thinking = self.draw_boolean(0.5)
            request |= {"enable_thinking": is_thinking}
            if self.draw_boolean(0.5):
                request |= {"thinking": is_thinking, "thinking_budget": -1 if is_thinking else 0}
        if self.draw_boolean(0.2):
            request["reasoning_effort"] = self.random.choice(["low", "medium", "high"])
        return request


def render_requests(text: str, requests: list[dict[str, Any]]) -> Iterator[str | None]:
    """Yield each request's prompt, or None where the template fails."""
    template = ChatEnvironment().from_string(text)
    for request in requests:
        try:
            yield template.render(
                request, bos_token="<s>", eos_token="</s>", strftime_now=datetime(2026, 1, 2).strftime
            )
        except Exception:
            yield None


@dataclass(frozen=True)
class EditResult:
    edit: Edit
    changes_rendering: bool
    is_neutral: bool
    is_reported: bool
    is_fault: bool
    finding_count: int  # Number of findings that the original template does not have.

    @property
    def is_correct(self) -> bool:
        """Whether the check agrees with the oracle. An edit that changes no random request may still change a probe."""
        return not self.is_reported if self.is_neutral else self.is_reported or not self.changes_rendering


def evaluate_edits(original: Template, seed: int, edit_count: int) -> Iterator[EditResult]:
    generator = RequestGenerator(seed)
    requests = [generator.generate_request() for _ in range(REQUEST_COUNT)]
    expected_prompts = list(render_requests(original.text, requests))
    original_findings = {(finding.code, finding.severity) for finding in check_template(original).findings}
    neutral_edits = list(generate_neutral_edits(original.text, seed))
    for edit in [*islice(generate_edits(original.text, seed), edit_count), *neutral_edits]:
        is_neutral, prompts = edit in neutral_edits, render_requests(edit.text, requests)
        report = check_template(original.model_copy(update={"name": "edit", "text": edit.text}), against=original)
        findings = [finding for finding in report.findings if (finding.code, finding.severity) not in original_findings]
        yield EditResult(
            edit=edit,
            changes_rendering=not is_neutral and any(map(ne, expected_prompts, prompts, strict=True)),
            is_neutral=is_neutral,
            is_reported=bool(findings),
            is_fault=report.has_fault,
            finding_count=len(findings),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--edits", type=int, default=24, help="edits of each template, besides three neutral ones")
    options = parser.parse_args()
    status_counts: Counter[str] = Counter()
    finding_counts: Counter[int] = Counter()
    for path in options.files:
        for result in evaluate_edits(load_template(str(path)), options.seed, options.edits):
            edit_kind = "neutral" if result.is_neutral else "changed" if result.changes_rendering else "unchanged"
            status = "fault" if result.is_fault else "note" if result.is_reported else "silent"
            status_counts.update([f"{edit_kind}: {status}", *([] if result.is_correct else ["incorrect"])])
            finding_counts[result.finding_count] += 1
            if (edit_kind == "changed") != (status == "fault") or (edit_kind != "changed" and result.is_reported):
                print(f"{edit_kind}: {status}, {path.stem}, {result.edit.operator}, {result.edit.description}")
    print(
        dict(sorted(status_counts.items())),
        f"edits by number of findings: {dict(sorted(finding_counts.items()))}",
        sep="\n",
    )
    return int(bool(status_counts["incorrect"]))


if __name__ == "__main__":
    sys.exit(main())
