"""Infer a template's turn format from the text that it renders between messages."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from thinkworth.runner.templates.markers import is_marker, split_lexemes
from thinkworth.runner.templates.probes import ANSWER, FOLLOW_UP, INSTRUCTIONS, QUESTION

_ASSISTANT = re.compile(r"(?<![a-z])(?:assistant|model|(?:chat)?bot|ai|gpt|response)(?![a-z])", re.IGNORECASE)
_USER = re.compile(r"(?<![a-z/])(?:user|human|inst|instruction|prompt|用户)(?![a-z]|_end)", re.IGNORECASE)
# No family has this many markers and words between two messages; the limit bounds the work on a malicious template.
MAX_LEXEMES = 60
_HEADER_WORDS = {"system", "developer", "user", "human", "instruction", "message", "role", "name", "sop"}


@dataclass(frozen=True)
class TurnFormat:
    """The markers and words that delimit turns. A field is None if the template drops an adjacent message."""

    leading_markers: list[str]
    before_answer: list[str] | None  # The lexemes between a question and its answer.
    after_answer: list[str] | None  # The lexemes between an answer and the next question.
    after_last_answer: list[str]  # The lexemes that end a completed conversation.
    bos_token: str
    eos_token: str

    @cached_property
    def end_markers(self) -> list[str]:
        return self._find_end_markers(self.after_answer, _USER)

    @cached_property
    def user_end_markers(self) -> list[str]:
        return self._find_end_markers(self.before_answer, _ASSISTANT)

    @cached_property
    def user_header(self) -> list[str]:
        return [lexeme for lexeme in self.after_answer or [] if lexeme not in self.end_markers]

    @cached_property
    def assistant_header(self) -> list[str]:
        """The header up to the role name. The model generates what follows, such as a channel."""
        separator = self.before_answer or []
        role_index = next((index for index, lexeme in enumerate(separator) if _ASSISTANT.search(lexeme)), None)
        if role_index is None:
            return [lexeme for lexeme in separator if lexeme not in self.end_markers]
        repeated_roles = takewhile(_ASSISTANT.fullmatch, separator[role_index + 1 :])  # Kimi repeats the role name.
        header = [*separator[: role_index + 1], *repeated_roles]
        return [lexeme for lexeme in header if lexeme not in self.user_end_markers]

    @cached_property
    def lexemes(self) -> list[str]:
        return list(dict.fromkeys([*self.leading_markers, *(self.before_answer or []), *(self.after_answer or [])]))

    def opens_assistant_turn(self, ending: str) -> bool:
        """Return whether `ending`, the text after the last user message, opens the assistant's turn."""
        lexemes = split_lexemes(ending)
        # Only the outermost end marker counts: Kimi K3 also ends headers with one, and Orion has it in the header.
        is_closed = lexemes[-1:] == self.end_markers[-1:] != (self.before_answer or [])[-1:]
        if not lexemes or is_closed:
            return False
        if self.before_answer is None or self.after_answer is None:
            return any(_ASSISTANT.search(lexeme) or lexeme.startswith("[/") for lexeme in lexemes)
        # Mistral has no assistant role name, but [/INST] still differs from the separator before a user turn.
        assistant_lexemes = set(self.assistant_header) - set(self.after_answer)
        return bool(assistant_lexemes) and set(self.assistant_header) <= {*lexemes, self.bos_token}

    def _find_end_markers(self, separator: list[str] | None, next_role: re.Pattern[str]) -> list[str]:
        lexemes = takewhile(lambda lexeme: lexeme.startswith("</") or not next_role.search(lexeme), separator or [])
        return [
            lexeme
            for lexeme in lexemes
            if lexeme == self.eos_token or (is_marker(lexeme) and lexeme not in self.leading_markers)
        ]


def infer_turn_format(multi_turn_prompt: str, completed_prompt: str, bos_token: str, eos_token: str) -> TurnFormat:
    """Infer the format from the multi-turn probe and from one exchange rendered without a generation prompt."""
    prefix = multi_turn_prompt.partition(QUESTION)[0].partition(INSTRUCTIONS)[0]
    return TurnFormat(
        leading_markers=list(takewhile(is_marker, split_lexemes(prefix)[:MAX_LEXEMES])),
        before_answer=_extract_separator(multi_turn_prompt, QUESTION, ANSWER),
        after_answer=_extract_separator(multi_turn_prompt, ANSWER, FOLLOW_UP),
        after_last_answer=split_lexemes(completed_prompt.partition(ANSWER)[2])[:MAX_LEXEMES],
        bos_token=bos_token,
        eos_token=eos_token,
    )


def extract_injected_text(plain_prompt: str) -> str:
    """Return the text before the question in `plain_prompt`, or "" if it has only headers."""
    prefix, question, _ = plain_prompt.partition(QUESTION)
    words = [word for word in split_lexemes(prefix) if not is_marker(word) and word.lower() not in _HEADER_WORDS]
    # Chinese has no spaces, so one run of letters can be a whole sentence.
    return prefix if question and (len(words) > 1 or not "".join(words).isascii()) else ""


def _extract_separator(prompt: str, start_text: str, end_text: str) -> list[str] | None:
    separator, match, _ = prompt.partition(start_text)[2].partition(end_text)
    return split_lexemes(separator)[:MAX_LEXEMES] if match else None
