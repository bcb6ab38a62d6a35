"""Detect a passage that several prompts contain, at any position in their messages.

A block is the set of sentences that occur in exactly the same messages. It is a passage if it is long and is not a list
of instructions to the model.
"""

import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Literal

# Sizes are in UTF-8 bytes, which are comparable between alphabetic and Chinese text.
MIN_PASSAGE_BYTES = 120
_MIN_COMMON_PASSAGE_BYTES = 300  # for a block that most prompts contain
_MIN_EMBEDDED_PASSAGE_BYTES = 400  # for descriptive text inside instructions that most prompts contain
_MIN_SECTION_BYTES = 200  # for the text under a heading such as "Manual:", whatever its wording
_MIN_UNCLASSIFIED_PASSAGE_BYTES = 2000  # for a role prompt in a language that the cue patterns do not cover
_MIN_LONG_PASSAGE_BYTES, _MIN_SHORT_PASSAGE_SHARE = 400, 0.5  # a shorter block must be this share of its message
_MIN_VARIANT_SHARE = 0.8
_OPTION_PATTERN = re.compile(r"^\([A-Z]\) .{0,40}$", re.MULTILINE)  # a short multiple-choice option

_SENTENCE_ENDS = (". ", "! ", "? ", ": ", "; ", "。", "！", "？", "：", "；")
# This pattern matches a role or a task, which only a model is given.
_MODEL_CUE_PATTERN = re.compile(
    r"^\W*you(?: are|'re|’re) (?!\w+ed\b|eligible|responsible|able|free|not\b)|^\W*(?:answers|responses|replies)\b"
    r"|\b(?:you will be (?:given|provided|shown)|your (?:role|task|job|goal|answers?|responses?|repl(?:y|ies))|act as"
    r"|assistant|chatbot|the user|tone|polite(?:ly)?|concise(?:ly)?|friendly|json|bạn là|trợ lý)\b"
    r"|\b(?:step by step|final answer)\b"
    r"|(?:^[\W\d]*|, |\b(?:always|only|please|and|should|must|hãy) )"
    r"(?:answer|respond|reply|classify|summari[sz]e|translate|extract|rewrite|solve|think|trả lời)\b"
    r"(?!:| to (?:your|this|our))"
    r"|你是|助手|回答(?![:：])|语气|输出"
)
# These words also occur in manuals, so they mark a block as instructions only if its directives outweigh its facts.
_WEAK_CUE_PATTERN = re.compile(
    r"\b(?:answers?|answering|respond|responses?|repl(?:y|ies)|questions?|the following|sentences?|think|trả lời"
    r"|câu hỏi)\b|回复"
)
# A directive with a figure, or one that speaks to a customer, is a manual's content unless it has a model cue.
_FACT_PATTERN = re.compile(r"\d|\b(?:your|you (?:can|cannot|may|will)|bạn có thể|của bạn)\b|您")
_DOCUMENT_NOUN = r"(?:manual|handbook|faq|knowledge.base|documentation|document|article|手册|文档|资料|tài liệu)s?"
_SECTION_START_PATTERN = re.compile(
    rf"{_DOCUMENT_NOUN}(?: below)?\**[:：]\**$|^<(?:{_DOCUMENT_NOUN}|context)>"
    rf"|^[#*=\s]*(?:\w\S* ){{0,3}}(?<!the ){_DOCUMENT_NOUN}[*=\s]*$"
)
_SECTION_END_PATTERN = re.compile(r"</|https?://|\W*(?:question|instructions?|rules|guidelines|task)\W*$")
_DIRECTIVE_PATTERN = re.compile(
    r"\b(?:you|your|never|always|do not|don't|don’t|should|please|the assistant|bạn|hãy|không được|luôn)\b"
    r"|(?:^[\W\d]*|, )(?:be|use|keep|ask|say|tell|offer|give|provide|include|write|return|output|explain|greet|end|act"
    r"|follow|stay|refer|direct|only|if|format|cite|thank|confirm|make|mention|help|suggest|treat|start|refuse|decline"
    r"|avoid|escalate|apologi[sz]e|answer|respond|reply|classify|summari[sz]e|translate|extract|rewrite|think|read)\b"
    r"|^[\W\d]*(?:the following|when|answers|responses|replies|trả lời)\b|你|请|不要|不得|必须|始终|禁止|应该|回答|回复"
)
_OTHER_ROLE_PATTERN = re.compile(
    r"\b(?:du bist|sie sind|tu es|vous êtes|eres|você é|sei un|je bent|jesteś|ты|kamu adalah)\b|あなたは|당신은"
)


@dataclass(slots=True, eq=False)
class _Block:
    prompt_count: int
    is_common: bool  # True if more than half of the prompts contain the block
    sentences: dict[str, int] = field(default_factory=dict)  # occurrence count in one message, by sentence
    size: int = 0
    section_size: int = 0  # the part of `size` that is under a document's heading
    is_passage: bool = False


def count_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def find_passage_keys(prompts: Sequence[Sequence[str]]) -> list[int | None]:
    """Return a key for the main shared passage of each of `prompts` (the texts of a conversation), or None."""
    long_texts = [[text for text in dict.fromkeys(texts) if 4 * len(text) >= MIN_PASSAGE_BYTES] for texts in prompts]
    blocks_by_text = _find_blocks(Counter(text for texts in long_texts for text in texts), len(prompts))
    repeating_prompts = (texts for texts in prompts if len(set(texts)) < len(texts))
    repeated_texts = {text for texts in repeating_prompts for text, count in Counter(texts).items() if count > 1}
    passages_by_text = {
        text: _list_passages(blocks, is_repeated=text in repeated_texts) for text, blocks in blocks_by_text.items()
    }
    passages = [
        max(
            (block for text in texts for block in passages_by_text[text]),
            key=lambda block: (not block.is_common, block.size),
            default=None,
        )
        for texts in long_texts
    ]
    # A common passage may be the boilerplate of documents that differ in a title or a few figures.
    variants: dict[int, _Block] = {}
    common_count = 0
    for index, passage in enumerate(passages):
        if passage and passage.is_common:
            common_count += 1
            text = next(text for text in long_texts[index] if passage in passages_by_text[text])
            if variant := _find_variant(blocks_by_text[text], is_repeated=text in repeated_texts):
                variants[index] = variant
    if len(variants) < _MIN_VARIANT_SHARE * common_count:
        variants.clear()
    return [id(variants.get(index, passage)) if passage else None for index, passage in enumerate(passages)]


def _list_passages(blocks: Sequence[_Block], *, is_repeated: bool) -> list[_Block]:
    """List the passages among a text's `blocks`.

    A text that a conversation repeats may be its own document, whose small overlap with another is boilerplate.
    """
    min_size = max((block.size for block in blocks if block.prompt_count == 1), default=0) / 2 if is_repeated else 0
    # In a problem generated from a sentence pattern, the shared sentences are outweighed by the problem's own data.
    min_short_size = sum(block.size for block in blocks if not block.is_common) * _MIN_SHORT_PASSAGE_SHARE
    min_size = max(min_size, min(min_short_size, _MIN_LONG_PASSAGE_BYTES))
    return [block for block in blocks if block.is_passage and block.size >= min_size]


def _find_blocks(prompt_counts: Counter[str], total_prompt_count: int) -> dict[str, list[_Block]]:
    """Return the blocks of each text in `prompt_counts`, which has the number of prompts that contain the text."""
    generator = random.Random(0)
    # A sentence's signature sums a random number per text. The high bits count the prompts.
    signatures: dict[str, int] = defaultdict(int)
    sentences_by_text = {text: _split_sentences(text) for text in prompt_counts}
    for text, prompt_count in prompt_counts.items():
        text_signature = prompt_count << 96 | generator.getrandbits(64)
        for sentence in set(sentences_by_text[text]):
            signatures[sentence] += text_signature

    blocks: dict[int, _Block] = {}
    blocks_by_text = {}
    for text, sentences in sentences_by_text.items():
        text_signatures = dict.fromkeys(map(signatures.__getitem__, sentences))
        if new_signatures := {signature for signature in text_signatures if signature not in blocks}:
            for signature in new_signatures:
                blocks[signature] = _Block(signature >> 96, 2 * (signature >> 96) > total_prompt_count)
            is_in_section = False
            for sentence in sentences:
                # An unshared sentence ends a section, so that instructions after a retrieved document are not in it.
                boundary = _classify_boundary(sentence) if (signature := signatures[sentence]) >> 96 > 1 else "end"
                if signature in new_signatures:
                    block, size = blocks[signature], count_bytes(sentence) + 1
                    block.sentences[sentence] = block.sentences.get(sentence, 0) + 1
                    block.size += size
                    block.section_size += size * (is_in_section and boundary != "end")
                is_in_section = boundary == "start" if boundary else is_in_section
        blocks_by_text[text] = [blocks[signature] for signature in text_signatures]
    for block in blocks.values():
        min_size = _MIN_COMMON_PASSAGE_BYTES if block.is_common else MIN_PASSAGE_BYTES
        block.is_passage = block.prompt_count > 1 and block.size >= min_size and not _is_instruction(block)
    return blocks_by_text


@lru_cache(maxsize=4096)
def _classify_boundary(sentence: str) -> Literal["start", "end"] | None:
    """Return whether `sentence` starts or ends a document's section, or None if it does neither."""
    text = sentence.lower()
    return "end" if _SECTION_END_PATTERN.match(text) else "start" if _SECTION_START_PATTERN.search(text) else None


def _split_sentences(text: str) -> list[str]:
    text = _OPTION_PATTERN.sub("", text) if "\n(A) " in text else text
    for ending in _SENTENCE_ENDS:  # several times faster than a regular expression
        if ending[0] in text:  # a search for one character is faster than one for two
            text = text.replace(ending, f"{ending}\n")
    # Interning stores a passage's sentences once for all the texts that contain them.
    return list(map(sys.intern, filter(None, map(str.strip, text.split("\n")))))


def _is_instruction(block: _Block) -> bool:
    """Return whether `block` addresses the model and embeds no document."""
    if block.section_size >= _MIN_SECTION_BYTES:
        return False
    has_model_cue = has_weak_cue = False
    directive_size = fact_size = span_size = max_span_size = 0
    for sentence, count in block.sentences.items():
        text, size = sentence.lower(), count * count_bytes(sentence)
        if block.size < _MIN_UNCLASSIFIED_PASSAGE_BYTES and _OTHER_ROLE_PATTERN.match(text):
            return True
        is_directive = bool(_DIRECTIVE_PATTERN.search(text))
        if is_directive and _MODEL_CUE_PATTERN.search(text):
            has_model_cue = True
        elif _FACT_PATTERN.search(text):
            is_directive = False
            fact_size += size
        elif is_directive:
            has_weak_cue |= bool(_WEAK_CUE_PATTERN.search(text))
        directive_size += size * is_directive
        span_size = max(span_size + (-size if is_directive else size), 0)  # maximum subarray of descriptive text
        max_span_size = max(max_span_size, span_size)
    if not (has_model_cue or (has_weak_cue and directive_size >= fact_size)):
        return False
    if not block.is_common:
        return max_span_size < _MIN_COMMON_PASSAGE_BYTES
    is_directive_heavy = 3 * directive_size >= block.size
    return max_span_size < _MIN_EMBEDDED_PASSAGE_BYTES * (2 if is_directive_heavy else 1)


def _find_variant(blocks: Sequence[_Block], *, is_repeated: bool) -> _Block | None:
    """Return the longest of `blocks` that may distinguish one document from others with the same boilerplate."""
    candidates = (
        block
        for block in blocks
        if not block.is_common
        and (is_repeated or block.prompt_count > 1 or block.size >= _MIN_COMMON_PASSAGE_BYTES)
        and not any(sentence.endswith(("?", "？")) for sentence in block.sentences if block.prompt_count > 1)
    )
    return max(candidates, key=attrgetter("size"), default=None)
