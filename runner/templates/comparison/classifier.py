"""Render the same requests through a template and its reference, and classify every difference.

The reference is assumed correct, so a difference is a fault unless it only changes the template's built-in prose or
removes a defect of the reference. The patterns classify a difference and its direction; detection needs none.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple

from rapidfuzz.distance import Indel

from thinkworth.runner.templates import markers
from thinkworth.runner.templates.analysis.profile import TemplateProfile
from thinkworth.runner.templates.analysis.turn_format import TurnFormat
from thinkworth.runner.templates.comparison import prompt_diff
from thinkworth.runner.templates.comparison.probes import CONVERSATIONS, generate_probes
from thinkworth.runner.templates.comparison.prompt_diff import MAX_SEGMENT_LENGTH, STRUCTURAL_MARKER, Hunk, Segment
from thinkworth.runner.templates.markers import CLOSER, MARKER, OPENER, is_bos, is_marker, split_lexemes
from thinkworth.runner.templates.rendering.sandbox import Renderer, Rendering, open_sandbox
from thinkworth.runner.templates.transforms import merge_arguments, serialize_tool_arguments
from thinkworth.runner.templates.vocabulary import STOP_TEXTS, Vocabulary

# Patterns that no valid prompt format contains. A segment has a defect if `new` has more matches than `old`.
_DEFECT_PATTERNS = {
    "unicode-escape": re.compile(r"\\u[0-9a-f]{4}"),
    "html-escape": re.compile(r"&(?:amp|lt|gt|quot|#3[49]);"),
    "python-literal": re.compile(r"\{'\w+': "),
    "literal-newline": re.compile(rf"(?:{MARKER.pattern})\w*\\n|\\n(?:{MARKER.pattern})"),
    "double-encoded": re.compile(r'\\":|"\{\}"'),
    "indentation": re.compile(rf"(?:\n|\A)[ \t]+(?:{MARKER.pattern})|(?:{MARKER.pattern})\w*\n?[ \t]{{2,}}"),
    "unclosed-thinking": re.compile(rf"(?:{OPENER.pattern})\s*(?!{CLOSER.pattern})(?:{MARKER.pattern})"),
}
_PROSE = re.compile(r"(?:\b[^\W\d_]\w{0,30}[,:]? ){2}\w|\b[A-Za-z]{2,30} [a-z]{2,30}[.!](?!\S)|[\u4e00-\u9fff]{4}")
_LINE_BOUNDARY = re.compile(rf"\n|{STRUCTURAL_MARKER.pattern}")
_SYSTEM_ROLE = re.compile(r"system|developer|<<SYS>>", re.IGNORECASE)
_THINKING_TEXT = re.compile(r"think|thought|reasoning", re.IGNORECASE)
_MIN_SENTENCE_LENGTH = 20
_MAX_WRAPPER_LENGTH = 60
_MIN_TAG_SIMILARITY = 0.7


class Difference(NamedTuple):
    kind: str  # A key of `FINDING_SPECS`.
    conversation: str
    hunk: Hunk | None = None  # None if either template failed to render.
    detail: str = ""  # The render error, the dropped parts, or the kind of the fixed defect.


class ComparisonSide(NamedTuple):
    """The profile and fault codes of one compared template."""

    profile: TemplateProfile
    fault_codes: frozenset[str]  # Codes of the faults that `evaluate_profile` reports for `profile`.


@dataclass(frozen=True)
class Comparison:
    template: ComparisonSide
    reference: ComparisonSide
    vocabulary: Vocabulary | None

    def compare_probes(self) -> list[Difference]:
        """Return the differences on every probe, both templates rendered locally at the same instant."""
        template, reference, now = self.template.profile.template, self.reference.profile.template, datetime.now()
        with open_sandbox(template) as sandbox, open_sandbox(reference) as reference_sandbox:
            render_old = partial(reference_sandbox.render, now=now)
            render_new = partial(sandbox.render, now=now, allow_blocks=reference_sandbox.needs_blocks)
            differences: list[Difference] = []
            for probe in generate_probes(self.reference.profile, reference_sandbox, sandbox.variables):
                expected, actual = render_old(probe.body), render_new(probe.body)
                if expected.error and actual.error and (body := serialize_tool_arguments(probe.body)) != probe.body:
                    expected, actual = render_old(body), render_new(body)
                differences += self.compare_renderings(probe.name, probe.texts, expected, actual)
            return [*differences, *self._compare_defaults(render_old, render_new)]

    def compare_renderings(
        self, name: str, texts: dict[str, str], expected: Rendering, actual: Rendering
    ) -> Iterator[Difference]:
        """Yield the differences between the reference's rendering `expected` and the template's `actual`."""
        if expected == actual or (expected.error and actual.error):
            return
        if actual.error:
            yield Difference("render-error", name, detail=actual.error)
            return
        if expected.error:
            # Rendering only some of the parallel tool calls is a fault, even if the reference rejects the request.
            lacks_call = any(kind == "tool call" and text not in actual.prompt for text, kind in texts.items())
            allows_calls = "encoded once" in self.template.profile.history.tool_arguments.values()
            kind, detail = (
                ("message-dropped", "tool call") if lacks_call and allows_calls else ("fixed", expected.error)
            )
            yield Difference(kind, name, detail=detail)
            return
        old_prompt, new_prompt = self._remove_bos(expected.prompt), self._remove_bos(actual.prompt)
        for segment in prompt_diff.diff_prompts(old_prompt, new_prompt, texts):
            defect = _find_defect(segment, self.reference.profile, texts)
            detail = ", ".join(sorted(segment.dropped_content))
            if not defect and (fixed_defect := _find_defect(segment.reverse(), self.template.profile, texts)):
                defect, detail = "fixed", fixed_defect
            for hunk in segment.hunks:
                yield Difference(defect or self._classify_hunk(hunk, segment, texts), name, hunk, detail)

    def _compare_defaults(self, render_old: Renderer, render_new: Renderer) -> Iterator[Difference]:
        """Compare requests that have no thinking argument. A different default mode is a note, not a fault."""
        switch = self.reference.profile.switch
        for name in ("plain", "system", "multi-turn", "tool-loop"):
            body = CONVERSATIONS[name]
            if (expected := render_old(body)) == (actual := render_new(body)):
                continue
            old_modes, new_modes = (
                {on for on in (True, False) if render(merge_arguments(body, switch.build_arguments(on=on))) == default}
                for render, default in ((render_old, expected), (render_new, actual))
            )
            if old_modes & new_modes:
                continue  # The probe for that mode already reports this difference.
            texts = prompt_diff.extract_texts(body)
            for difference in self.compare_renderings(f"{name}, thinking not sent", texts, expected, actual):
                is_default = old_modes and new_modes and difference.hunk
                yield Difference("default-mode", difference.conversation, difference.hunk) if is_default else difference

    def _remove_bos(self, prompt: str) -> str:
        """Remove a leading BOS that the tokenizer would add anyway, unless a second one follows."""
        if self.vocabulary and self.vocabulary.adds_bos and prompt.count(self.vocabulary.bos_token) == 1:
            return prompt.removeprefix(self.vocabulary.bos_token)
        return prompt

    def _classify_hunk(self, hunk: Hunk, segment: Segment, texts: dict[str, str]) -> str:
        template, reference, turn_format = self.template, self.reference, self.reference.profile.turn_format
        if len(hunk.added) > MAX_SEGMENT_LENGTH:
            return "structure"
        if _is_repetition(hunk):
            return "repetition"
        if _is_repetition(hunk.reverse()) or _corrects_thinking_tag(hunk) or _closes_open_turn(hunk, turn_format):
            return "fixed"
        # The reference's thinking instructions in another request indicate a wrong condition, not new wording.
        reference_prompts = reference.profile.plain.prompt + reference.profile.thinking_off.prompt
        is_misplaced = OPENER.search(hunk.added) and hunk.added in reference_prompts
        if not is_misplaced and _is_wording(hunk, segment, texts):
            return "wording"
        fixed_codes = reference.fault_codes - template.fault_codes
        if _classify_format_change(hunk.reverse(), segment, reference, template.profile) in fixed_codes:
            return "fixed"
        if segment.is_first and is_bos(hunk.removed, reference.profile.template.bos_token) and not hunk.added:
            return "bos-lost" if self.vocabulary else "no-bos"
        if template.profile.template.eos_token is None and _replaces_placeholder(hunk):
            return "unknown-token"
        return _classify_format_change(hunk, segment, template, reference.profile)


def _find_defect(segment: Segment, old_profile: TemplateProfile, texts: dict[str, str]) -> str | None:
    """Return the kind of a defect that `segment.new` has and `segment.old` does not."""
    old_text, new_text = segment.old[:MAX_SEGMENT_LENGTH], segment.new[:MAX_SEGMENT_LENGTH]
    # A part that the old prompt omits has no encoding to compare with.
    for kind in () if segment.added_parts else _DEFECT_PATTERNS:
        # A pure insertion of a dict is new text, not a re-encoding.
        is_insertion = kind == "python-literal" and not any(hunk.removed for hunk in segment.hunks)
        if _count_defects(new_text)[kind] > _count_defects(old_text)[kind] and not is_insertion:
            has_calls = "tool call" in texts.values()
            return "structure" if kind == "double-encoded" and (segment.is_first or not has_calls) else kind
    if segment.dropped_content:
        return "message-dropped"
    if prompt_diff.CURRENT_REASONING in segment.dropped_parts:
        return "tool-loop-reasoning-dropped"
    if prompt_diff.EARLIER_REASONING in segment.added_parts:
        return "stale-reasoning-kept"
    bos_token = old_profile.template.bos_token
    if bos_token in old_profile.turn_format.user_header:
        return None  # SmolLM2's BOS is <|im_start|>, which opens every turn.
    max_bos_count = max(_count_bos(old_text, bos_token), segment.is_first)
    return "double-bos" if _count_bos(new_text, bos_token) > max_bos_count else None


@lru_cache(maxsize=256)
def _count_bos(text: str, bos_token: str | None) -> int:
    return sum(is_bos(marker, bos_token) for marker in MARKER.findall(text))


@lru_cache(maxsize=256)
def _count_defects(text: str) -> dict[str, int]:
    return {kind: len(pattern.findall(text)) for kind, pattern in _DEFECT_PATTERNS.items()}


def _is_repetition(hunk: Hunk) -> bool:
    """Return whether `hunk` inserts a duplicate of the adjacent markers or sentence."""
    added_text = hunk.added.strip()
    if hunk.removed or not (STRUCTURAL_MARKER.search(added_text) or len(added_text) >= _MIN_SENTENCE_LENGTH):
        return False
    prefix = added_text[: prompt_diff.CONTEXT_LENGTH // 2]
    return hunk.after.lstrip().startswith(prefix) or hunk.before.rstrip().endswith(added_text)


def _corrects_thinking_tag(hunk: Hunk) -> bool:
    if markers.THINKING_MARKER.search(hunk.removed) or not markers.THINKING_MARKER.fullmatch(hunk.added):
        return False
    return Indel.normalized_similarity(hunk.removed, hunk.added) >= _MIN_TAG_SIMILARITY


def _closes_open_turn(hunk: Hunk, turn_format: TurnFormat) -> bool:
    """Return whether `hunk` adds the reference's end marker to an unterminated turn."""
    if hunk.removed or hunk.added.strip() not in turn_format.end_markers:
        return False
    is_open = not hunk.before.rstrip().endswith(tuple(turn_format.end_markers))
    next_lexemes = split_lexemes(hunk.after)
    headers = filter(None, (turn_format.user_header, turn_format.assistant_header))
    return is_open and (not next_lexemes or any(next_lexemes[: len(header)] == header for header in headers))


def _is_wording(hunk: Hunk, segment: Segment, texts: dict[str, str]) -> bool:
    """Return whether `hunk` changes only the template's built-in prose, or an entire system turn of it."""
    changed_text = f"{hunk.removed}\n{hunk.added}"
    old_words, new_words = (MARKER.sub("", text).replace("\\n", "").split() for text in (hunk.removed, hunk.added))
    if "".join(old_words) == "".join(new_words):
        return False
    if any(text in changed_text for text in texts if len(text) >= prompt_diff.MIN_UNIQUE_LENGTH):
        return False
    tool_results = (text for text, kind in texts.items() if kind == "tool result")
    if any(text in hunk.after[: len(text) + _MAX_WRAPPER_LENGTH] for text in tool_results):
        return False  # Text before a tool result is its header, as in Kimi's "## Return of".
    prefix = _LINE_BOUNDARY.split(segment.old[: hunk.start])[-1]
    suffix = _LINE_BOUNDARY.split(segment.old[hunk.start + len(hunk.removed) :])[0]
    lines = [prefix + text + suffix for text in (hunk.removed, hunk.added)]
    if not any(map(_PROSE.search, lines)):
        return False
    if not STRUCTURAL_MARKER.search("\n".join(lines)):
        return True
    return segment.is_first and not (hunk.removed and hunk.added) and bool(_SYSTEM_ROLE.search(changed_text))


def _replaces_placeholder(hunk: Hunk) -> bool:
    """Return whether one template writes `bos_token` or `eos_token` where the other may have that token."""
    pair = {hunk.removed, hunk.added} - {""} if hunk.added == "<s>" else {hunk.removed, hunk.added}
    return ("</s>" in pair and pair <= STOP_TEXTS) or ("<s>" in pair and all(is_bos(token, None) for token in pair))


def _classify_format_change(hunk: Hunk, segment: Segment, subject: ComparisonSide, baseline: TemplateProfile) -> str:
    """Classify `hunk`, a change between two messages from the prompt of `baseline` to that of `subject`."""
    if "".join(hunk.removed.split()) == "".join(hunk.added.split()):
        return "whitespace"
    turn_format = baseline.turn_format
    old_lexemes, new_lexemes = set(split_lexemes(hunk.removed)), set(split_lexemes(hunk.added))
    old_lexemes, new_lexemes = old_lexemes - new_lexemes, new_lexemes - old_lexemes
    unknown_lexemes = new_lexemes - {*turn_format.lexemes, *baseline.markers}
    replaces_header = old_lexemes & {*turn_format.user_header, *turn_format.assistant_header}
    has_unknown_marker = any(is_marker(lexeme) and not is_bos(lexeme, None) for lexeme in unknown_lexemes)
    if has_unknown_marker or (unknown_lexemes and replaces_header):
        return "foreign-markers"
    if "thinking-switch-ignored" in subject.fault_codes and _THINKING_TEXT.search(hunk.removed + hunk.added):
        return "thinking-switch-ignored"
    if old_lexemes & {*turn_format.end_markers, *turn_format.user_end_markers}:
        return "no-end-marker"
    if segment.is_last and old_lexemes & set(turn_format.assistant_header):
        return "no-generation-prompt"
    if OPENER.search(hunk.added) and CLOSER.search(hunk.added) and not hunk.removed.strip():
        return "extra-thinking"
    if segment.is_last and not hunk.removed and not hunk.after and hunk.added.strip() in baseline.markers:
        return "thinking-opened" if OPENER.fullmatch(hunk.added.strip()) else "structure"
    return "structure"
