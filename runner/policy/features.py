"""The features of a chat request. Fitting and routing both call `FeatureExtractor`, so their features are equal.

A stored policy's weights depend on every constant here: a change needs a new `schema.FORMAT_VERSION`.
"""

import re
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from thinkworth.runner.policy.errors import PolicyError
from thinkworth.runner.policy.switch import DIRECTIVE_PATTERN, get_field, is_system_message

# A long text contributes only its two ends, which bounds the time per request.
MAX_END_LENGTH, MAX_END_TOKENS = 600, 100
MAX_SYSTEM_LENGTH = 200
STRUCTURE_VALUE = 0.25  # the value of a structure feature; the text's features together have a norm of 1
# Scripts without spaces (Thai, kana and Han) fall through to `\S`, so their terms are characters and character pairs.
_TOKEN_PATTERN = re.compile(r"[^\W\d_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,30}|\d{1,6}|\S")
_DIGIT_PATTERN = re.compile(r"\d")

type Request = Mapping[str, Any]


class Features(NamedTuple):
    text_terms: list[str]  # distinct tokens and adjacent token pairs
    structure_terms: list[str]

    @property
    def text_value(self) -> float:
        """The value of each text term. It does not depend on the vocabulary, and hence not on the fitted questions."""
        return float(max(len(self.text_terms), 1) ** -0.5)


class FeatureExtractor(NamedTuple):
    ignored_suffixes: Sequence[str] = ()  # instructions that the run appended, and that a live request may lack
    skips_passage: bool = False  # if True, only the last paragraph and any choices after it are read

    def extract_features(self, request: Request) -> Features:
        text, messages = self.select_text(request), get_messages(request)
        is_long = len(text) > 2 * MAX_END_LENGTH
        excerpt = f"{text[:MAX_END_LENGTH]} {text[-MAX_END_LENGTH:]}" if is_long else text
        excerpt = unicodedata.normalize("NFKC", excerpt).casefold()
        tokens = _TOKEN_PATTERN.findall(_DIGIT_PATTERN.sub("0", excerpt))  # a number contributes only its length
        del tokens[MAX_END_TOKENS:-MAX_END_TOKENS]
        system = _get_text(messages[0])[:MAX_SYSTEM_LENGTH] if is_system_message(messages[0]) else ""
        # A structure term has no space and several tokens, so it cannot equal a text term.
        structure = {
            f"#length:{len(text if is_long else excerpt).bit_length()}": True,
            f"#system:{hash_text(DIRECTIVE_PATTERN.sub('', system))}": system,
            "#history": len(messages) > 1 + is_system_message(messages[0]),
            "#tools": request.get("tools"),
            "#tool-result": get_field(messages[-1], "role") == "tool",
        }
        text_terms = list(dict.fromkeys([*tokens, *map(" ".join, pairwise(tokens))]))
        return Features(text_terms, [term for term, is_present in structure.items() if is_present])

    def select_text(self, request: Request) -> str:
        """Return the part of the last user turn that determines the route."""
        text = self.get_user_text(request)
        if not self.skips_passage:
            return text
        *passage, question = text[-8 * MAX_END_LENGTH :].replace("\r\n", "\n").rsplit("\n\n", 2)
        return (f"{passage[-1]}\n\n{question}" if passage and question.startswith("A. ") else question).strip()

    def get_user_text(self, request: Request) -> str:
        messages = get_messages(request)
        turn = next((message for message in reversed(messages) if get_field(message, "role") == "user"), messages[-1])
        text = _get_text(turn).strip()
        for suffix in self.ignored_suffixes:
            text = text.removesuffix(suffix).rstrip()
        return text


def get_messages(request: Request) -> Sequence[Any]:
    messages = request.get("messages") if isinstance(request, Mapping) else None
    if not isinstance(messages, list | tuple) or not messages:
        raise PolicyError('The request must be a chat request: a dict whose "messages" is a non-empty list.')
    return messages


def hash_text(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _get_text(message: object) -> str:
    """Return the text of `message`, without images and other attachments."""
    content = get_field(message, "content")
    parts = content if isinstance(content, list | tuple) else [content]
    texts = (part if isinstance(part, str) else get_field(part, "text") for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))
