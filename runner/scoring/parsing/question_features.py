"""Features of a question's text that constrain its answer, cached across the replies to that question."""

import re
from fractions import Fraction
from functools import cached_property, lru_cache

from thinkworth.runner.questions.language import detect_language
from thinkworth.runner.scoring.parsing.direction import Direction, infer_direction
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.polarity import OR_PATTERN, split_sentences
from thinkworth.runner.scoring.parsing.quantities import find_quantities
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS, drop_stop_words, is_number, tokenize_words
from thinkworth.runner.scoring.parsing.unit_conversion import Unit, find_unit, parse_unit

_MAX_QUESTION_LENGTH = 4000  # trailing characters parsed, since a pasted passage precedes the question
_COUNT_PATTERN = re.compile(r"(?i)\bhow many (?:more |fewer |total )?|\bbao nhiêu |多少|几")
_UNIT_PREFIX = re.compile(
    r"(?i)(?:\bin|tính (?:bằng|theo)) (?=[a-z]{2,12}s\b|\S{1,12} ?(?:[,.?)]|$))|\((?=\S{2,8}\)\W*$)|单位[:为是] ?"
)
_ROLES = (
    "person|man|woman|actor|actress|author|writer|novelist|poet|playwright|artist|painter|composer|singer|musician"
    "|director|scientist|physicist|chemist|philosopher|inventor|explorer|president|politician|player|employee"
    "|technician|engineer|supervisor|manager"
)
_YEAR_PATTERN = re.compile(r"(?i)\b(?:when|(?:what|which) year|năm nào|khi nào)\b|哪一?年|何时|什么时候")
_ORDER_PATTERN = re.compile(r"(?i)\b(?:order|sort|rank|sequence|arrange|route|thứ tự|sắp xếp)\b|顺序|排序|排列|依次")


def _define_flag(pattern: str) -> cached_property[bool]:
    """Return a lazy property that is True if `pattern` occurs in the question's `request`, ignoring case."""
    compiled_pattern = re.compile(pattern, re.IGNORECASE)
    return cached_property(lambda features: compiled_pattern.search(features.request) is not None)


class QuestionFeatures:
    has_alternatives = _define_flag(OR_PATTERN.pattern)
    has_negation = _define_flag(
        r"\b(?:not|never|except|lack\w*|missing|wrong|false|incorrect|(?:không|chưa)(?! ?\?|$)|thiếu|sai)\b"
        r"|n't|[不没未缺错]"
    )
    expects_person = _define_flag(
        rf"\b(?:who|whom|whose|ai)\b|谁|\b(?:which|what|name the) (?:[\w-]+ ){{0,2}}(?:{_ROLES})\b(?!'s)"
    )
    expects_location = _define_flag(r"\b(?:where|(?:which|what) (?:city|town)|ở đâu)\b|哪里")
    expects_proportion = _define_flag(
        r"%|percent|\b(?:rate|share|chance|probabilit|likel)|百分|率|比例|phần trăm|t[ỷỉ] lệ"
    )
    expects_percentage = _define_flag(
        r"%(?!.*\b(?:is|are)\b.*\d)\W*$|percent(?:age)?\b(?<!\d percent)|\bin %|百分|phần trăm"
    )
    expects_rate = _define_flag(r"\b(?:per|each|every|average|rate|mỗi)\b|每|单价|平均")
    expects_estimate = _define_flag(r"\b(?:approximate|roughly|about how|estimate|khoảng)|大约")

    def __init__(self, question: str) -> None:
        self.language = detect_language(question)
        self.is_vietnamese = self.language == "vi"
        self.text = strip_markup(question[-_MAX_QUESTION_LENGTH:])

    @cached_property
    def request(self) -> str:
        """The last interrogative sentence, or the last sentence if there is none."""
        prefix = self.text[: self.text.rfind("?") + 1] or self.text
        return "".join(split_sentences(prefix)[-1:])

    @cached_property
    def numbers(self) -> frozenset[Fraction]:
        return frozenset(quantity.value for quantity in find_quantities(self.text, self.language))

    @cached_property
    def counted_noun(self) -> str | None:
        """The noun after "how many"."""
        match = _COUNT_PATTERN.search(self.request)
        next_words = self.tokenize_text(self.request[match.end() :]) if match else ()
        return next((word for word in next_words[:2] if word not in STOP_WORDS), None)

    @cached_property
    def unit_text(self) -> str:
        """The unit of "how many hours" or "in km/s", as written."""
        count_match = _COUNT_PATTERN.search(self.request)
        for match in [count_match] if count_match else _UNIT_PREFIX.finditer(self.request):
            if end := find_unit(self.request, match.end())[1] - match.end():
                return self.request[match.end() : match.end() + end].strip()
        return ""

    @cached_property
    def unit(self) -> Unit | None:
        return parse_unit(self.unit_text)

    @cached_property
    def direction(self) -> Direction | None:
        return infer_direction(self.request)

    @cached_property
    def expects_year(self) -> bool:
        return self.counted_noun is None and _YEAR_PATTERN.search(self.request) is not None

    @cached_property
    def expects_order(self) -> bool:
        return _ORDER_PATTERN.search(self.text) is not None

    @cached_property
    def keywords(self) -> frozenset[str]:
        return frozenset(self.tokenize_text(self.request)) - STOP_WORDS

    def tokenize_text(self, text: str) -> tuple[str, ...]:
        return tokenize_words(text, self.is_vietnamese)

    def get_novel_words(self, phrase: tuple[str, ...]) -> tuple[str, ...]:
        """Return the tokens of `phrase` that are not in `request`."""
        return drop_stop_words(phrase, self._known_words)

    @cached_property
    def _known_words(self) -> frozenset[str]:
        return STOP_WORDS | {word for word in self.keywords if not is_number(word)}

    def compute_overlap(self, sentence: str) -> float:
        """Return the fraction of `keywords` in `sentence`. The answering sentence usually has the highest."""
        return len(self.keywords.intersection(self.tokenize_text(sentence))) / max(len(self.keywords), 1)


@lru_cache(maxsize=4096)
def get_features(question: str) -> QuestionFeatures:
    return QuestionFeatures(question)
