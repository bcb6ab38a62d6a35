"""Token-based phrase search in a reply."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress, count, islice

from thinkworth.runner.scoring.parsing import tokenizer
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.polarity import is_negated, split_sentences
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS, Word, is_han, is_number, tokenize_words

Phrase = tuple[str, ...]
Span = tuple[int, int]

_ARTICLE = re.compile(r"(?i)^[\"']?(?:the|an?) (?=[\"']?\w)")
_VERB_SUFFIX = re.compile(r"(?<=[a-z][^e])ed$|(?<=[a-z]{3})ing$")
_LINK_WORDS = ("the", "of", "in", "to")
_SEPARATOR_WORDS = ("and", "or", "not", "no", "non", "but", "than", "without", "và", "không")
_MAX_GAP_WORDS = 2
_LONG_PHRASE_WORDS = 6  # a match this long may cross a sentence boundary
_MAX_MATCHES = 50
_LINE_OR_SENTENCE_END = re.compile(r"[\n。;]|[a-z]{3}[.!?] ")
_BULLET = re.compile(r"(?:^|(?<=\s))(?:[-*•]|\d{1,2}[.)]) (?=\S)")
_ITEM_SEPARATOR = re.compile(
    r"(?i)(?:,(?!\d{3}(?!\d))|(?<!\d),|[;、\n|]| & | and | và |以及"
    r"|(?<=[^\W\d][^\W\d]|\d[^\W\d])[和与及](?=..)|(?<=[\d ])[和与及])"
)


@lru_cache(maxsize=65_536)
def tokenize_phrase(text: str, is_vietnamese: bool) -> Phrase:
    """Tokenize `text`, dropping a leading article."""
    return tokenize_words(_ARTICLE.sub("", strip_markup(text), count=1), is_vietnamese)


def split_items(text: str) -> list[str]:
    """Split `text` into list items at bullets, punctuation and conjunctions."""
    items = (item.strip(" .。\"'[]") for item in _ITEM_SEPARATOR.split(_BULLET.sub("\n", text)))
    return [item for item in items if item]


@lru_cache(maxsize=65_536)
def tokenize_items(text: str, is_vietnamese: bool) -> tuple[Phrase, ...]:
    return tuple(tokenize_phrase(item, is_vietnamese) for item in split_items(text))


def _is_spelling_variant(word: str, other_word: str) -> bool:
    """Return whether two long words differ by an inserted inner letter (Micky, Mickey) or a trailing "e"."""
    short_word, long_word = (word, other_word) if len(word) < len(other_word) else (other_word, word)
    if len(short_word) < 5 or len(long_word) != len(short_word) + 1 or is_number(word):
        return False
    deletions = (long_word[:index] + long_word[index + 1 :] for index in range(1, len(short_word)))
    return long_word == short_word + "e" or short_word in deletions


def _list_inflections(word: str) -> set[str]:
    """Return the other forms of a regular verb, such as "age" and "aging" for "aged"."""
    stem = _VERB_SUFFIX.sub("", word)
    return {stem + suffix for suffix in ("e", "ed", "ing")} | {stem} if stem != word else set()


class TokenizedText:
    """Plain text with its normalized tokens."""

    def __init__(self, text: str, is_vietnamese: bool) -> None:
        self.text, self.is_vietnamese = text, is_vietnamese
        self.tokens = tokenize_words(text, is_vietnamese)
        self.vocabulary = frozenset(self.tokens)
        self._joined = "".join(self.tokens)
        self._match_iterator = tokenizer.WORD_PATTERN.finditer(text)
        self._matches: list[re.Match[str]] = []

    @cached_property
    def sentence_words(self) -> list[frozenset[str]]:
        sentences = split_sentences(self.text) or [self.text]
        return [frozenset(tokenize_words(sentence, self.is_vietnamese)) for sentence in sentences]

    def _get_token_span(self, index: int) -> Span:
        """Return the character span of token `index`, scanning the text lazily."""
        self._matches += islice(self._match_iterator, max(index + 1 - len(self._matches), 0))
        return self._matches[index].span(1)

    def may_contain(self, phrase: Phrase) -> bool:
        """Return False if `phrase` cannot occur. A cheap prefilter for long lists of accepted answers."""
        return not self.vocabulary.isdisjoint(phrase) or "".join(phrase) in self._joined

    def contains_any(self, texts: Sequence[str]) -> bool:
        return any(self.find_spans(tokenize_phrase(text, self.is_vietnamese)) for text in texts)

    def find_spans(self, phrase: Phrase) -> list[Span]:
        """Return the whole-word spans of `phrase`, ignoring spacing: "bee keeper" matches "beekeeper"."""
        target = "".join(phrase)
        if not target or target not in self._joined:
            return []
        return list(islice(self._iter_spans(target, [word for word in phrase if is_number(word)]), _MAX_MATCHES))

    def find_loose_spans(self, phrase: Phrase, allow_typos: bool) -> list[Span]:
        """Return spans with the keywords of `phrase` close together: "garlic head" matches "head of garlic"."""
        keywords = list(tokenizer.drop_stop_words(phrase, STOP_WORDS))
        missing_words = [word for word in keywords if word not in self.vocabulary]
        if len(keywords) < 2 or len(missing_words) > allow_typos or is_han(keywords[0]):
            return []
        for word in missing_words:
            misspellings = (token for token in self.tokens if token[0] == word[0] and _is_spelling_variant(word, token))
            variant = min(_list_inflections(word) & self.vocabulary, default=None) or next(misspellings, None)
            if variant is None:
                return []
            keywords[keywords.index(word)] = variant
        is_ordered = len(keywords) > 3 or "to" in phrase or sum(map(is_number, keywords)) > 1
        has_links = len(keywords) < len(phrase)
        indexes = islice((index for index, token in enumerate(self.tokens) if token in keywords), _MAX_MATCHES)
        return [span for index in indexes if (span := self._match_keywords(index, keywords, is_ordered, has_links))]

    def _match_keywords(self, first_index: int, keywords: list[str], is_ordered: bool, has_links: bool) -> Span | None:
        """Match `keywords` from `first_index`: in order with up to two modifiers, or inverted by "of" or a comma."""
        pending_words, gap_words, in_order = list(keywords), [], True
        end_index = first_index + len(keywords) + _MAX_GAP_WORDS + 2
        for index, token in enumerate(self.tokens[first_index:end_index], first_index):
            word = Word(token, *self._get_token_span(index))
            if word.token in pending_words:
                in_order = in_order and word.token == pending_words[0]
                pending_words.remove(word.token)
            elif word.token not in _LINK_WORDS:
                gap_words.append(word)
            if not pending_words:
                span = self._get_token_span(first_index)[0], word.end
                break
        else:
            return None
        matched_text = self.text[span[0] : span[1]]
        if _LINE_OR_SENTENCE_END.search(matched_text) or len(gap_words) > _MAX_GAP_WORDS:
            return None
        if not in_order:  # "belt drive" differs from "drive belt"
            is_inversion = has_links or "," in matched_text or " of " in matched_text
            return span if is_inversion and not (gap_words or is_ordered or " to " in matched_text) else None
        allows_modifiers = "," not in matched_text and not any(map(is_number, keywords))
        return span if all(allows_modifiers and self._is_modifier(word) for word in gap_words) else None

    def _is_modifier(self, word: Word) -> bool:
        is_initial = len(word.token) == 1 and self.text.startswith(".", word.end)
        return is_initial or (self.text[word.start].islower() and word.token not in _SEPARATOR_WORDS)

    def affirms_phrase(self, phrase: Phrase) -> bool:
        return any(not is_negated(self.text, *span) for span in self.find_spans(phrase))

    def _iter_spans(self, target: str, numbers: Sequence[str]) -> Iterator[Span]:
        tokens = self.tokens
        for first_index in compress(count(), map(target.startswith, tokens)):
            end_index, length = first_index, 0
            while length < len(target) and end_index < len(tokens) and target.startswith(tokens[end_index], length):
                length += len(tokens[end_index])
                end_index += 1
            if length == len(target) and numbers == list(filter(is_number, tokens[first_index:end_index])):
                start, end = self._get_token_span(first_index)[0], self._get_token_span(end_index - 1)[1]
                is_long = end_index - first_index > min(len(tokens) - 1, _LONG_PHRASE_WORDS)
                if is_long or not _LINE_OR_SENTENCE_END.search(self.text, start, end):
                    yield start, end
