"""Extraction of a reply's final answer, independent of the expected answer."""

import re
from dataclasses import dataclass

from thinkworth.runner.scoring.models import FinalAnswer
from thinkworth.runner.scoring.parsing import markup
from thinkworth.runner.scoring.parsing.markup import BOX_CLOSE, BOX_OPEN

MAX_TAIL_LENGTH = 20_000  # trailing characters searched for a final answer

_ANSWER = r"(?:answer|đáp án|đáp số|(?:câu )?trả lời|antwort|respuesta|réponse|resposta|risposta)"
_QUALIFIER = r"(?: (?:cuối cùng|đúng|chính xác|finale?))?"
_LABEL = re.compile(
    # A quoted label is a repetition of the prompt's instruction, and is excluded.
    rf"(?:(?<![a-z]){_ANSWER}{_QUALIFIER}|答案|(?<![^\s。])答)[ \"]?:(?!\"(?:[\s,.开]|$))"
    rf"|^(?:#### )?(?:(?:the )?final |最终)?(?:{_ANSWER}{_QUALIFIER}|答案)[ \t]*$|^answer ?(?:=|- |—)|【答案】"
    r"|^#### ?(?=[-$]?\d[\d,./%]*[ \t]*$)|^(?P<letter>(?-i:A)):",
    re.IGNORECASE | re.MULTILINE,
)
_PHRASE = re.compile(
    r"(?i)(?:\b(?:answer(?: to (?:the|this|your) question)?|(?:correct|right|best) (?:option|choice))"
    rf" (?:is|would be|should be|must be)\b|\b{_ANSWER}{_QUALIFIER} là\b|(?:答案|正确选项)(?:应该?)?[是为]|故选)"
    r"(?! (?:not|based|obtained|found|derived|calculated|correct|given|supported|in the)\b) ?:?"
)
_LABEL_PREFILTER = re.compile(r"answer|答|####|a:|đáp|lời|antwort|r[eéi]sp|répo|option|choice|选")
_MAX_LABEL_PREFIX = 20  # characters of a label before the match of `_LABEL_PREFILTER`
_CONDITION = re.compile(r"(?i)\b(?:if|unless|nếu)\b[^.\n]*$|如果[^。\n]*$")
_CLAUSE = re.compile(r"(?:[^\n,.;。(]|[,.](?=\d)){0,40}")
_REASONING_PREFIX = re.compile(
    r"(?i)(?:first,|let's|let me|let us|to (?:find|solve|determine|calculate)|we (?:need|start|first)|step 1"
    r"|首先|đầu tiên|để t)"
)
_OPTION_LETTER = re.compile(r"\(?[A-Z](?:[.):⟧]|$)", re.MULTILINE)
_BOX_QUALIFIER = re.compile(r"(?:[\s$]|\\[)\] ,])*+(?:[-+/^°%]|\\text|(?:or|hoặc|is (?:wrong|incorrect|not))\b|或)")
_BOX_SEPARATOR = re.compile(r"[.。!?]\$? (?!or\b|Or\b|Maybe|Perhaps|Possibly)|[。=]")
_LIST_ITEM = re.compile(r"(?:[-*•]|\d{1,2}[.)]) ")
_EXPLANATION = re.compile(r"(?i)\b(?:explanation|reason(?:ing)?|note|giải thích):|(?:解释|解析|理由|说明):")

_RETRACTION = (
    r"correction\b|I meant\b|scratch that|my mistake|I made (?:a mistake|an error)|I was wrong|on second thoughts?"
    r"|that(?:'s| is| was) (?:wrong|incorrect|not right)|(?:wait|actually|sorry)(?=,? (?:no\b|it should be))|no,? wait"
    r"|(?=no, (?:it's|it is|it was|the answer))|I (?:missed|forgot|overlooked)\b"
    r"|oops|不对(?=[,。!])|更正|我?[算弄搞]错了|nhầm|sai rồi|sửa lại|đính chính"
)
_HESITATION = (
    r"but (?:(?:that|this) (?:ignores|misses|leaves out)|it(?:'s| is| was)(?= actually| \d))|"
    r"wait(?=[,.!:—]| -| a )|(?:actually|sorry|I mean)(?=,)|hold on|hmm|等等(?=,)|等一下|khoan\b"
)
_REVISION_CUE = re.compile(
    rf"(?i)(?:[\n。(—…]|[.,!?;-] ) ?(?:but |oh,? |à,? |tôi )?(?:(?P<retraction>{_RETRACTION})|{_HESITATION})"
)


@dataclass(frozen=True, slots=True)
class Extraction:
    answer: FinalAnswer
    revision: FinalAnswer | None = None  # the text after a revision cue such as "wait" or "correction"
    is_retracted: bool = False  # True if `revision` retracts `answer`, False if it only verifies it


def extract_answer(answer: str, letters_are_options: bool = False, is_math: bool = False) -> Extraction:
    """Extract the last explicit answer from the tail of `answer`, falling back to the entire tail."""
    tail = answer[-MAX_TAIL_LENGTH:]
    text = markup.strip_non_math_markup(tail) if is_math else markup.strip_markup(tail)
    bold_spans = () if is_math else markup.find_bold_spans(tail)
    if letters_are_options and (extraction := _extract_option_before_box(text, bold_spans)):
        return extraction
    start, end = _find_explicit_answer(text, letters_are_options) or (0, 0)
    is_explicit = end > start and not _REASONING_PREFIX.match(text, start)
    if not is_explicit:
        end = len(text)
    elif is_math:
        end = _find_formula_end(text, start, end)
    cues = list(_REVISION_CUE.finditer(text, start))
    if not cues:
        return Extraction(_build_answer(text[start:end], is_explicit, bold_spans))
    final_answer = _build_answer(text[start : min(end, cues[0].start())], is_explicit, bold_spans)
    retractions = [cue for cue in cues if cue["retraction"] is not None]
    revision_text = text[(retractions or cues)[-1].end() :].lstrip(",.:! ")
    return Extraction(final_answer, _build_answer(revision_text, False, bold_spans), bool(retractions))


def _extract_option_before_box(text: str, bold_spans: tuple[str, ...]) -> Extraction | None:
    """Prefer a labelled option to a later box, which often contains a formula from the explanation."""
    box = _find_last_box(text)
    label = _find_last_value(text, list(_LABEL.finditer(text, 0, box[0]))) if box else None
    if not box or not label or _REVISION_CUE.search(text, label[0]):
        return None
    if not _OPTION_LETTER.match(text, label[0]) or _OPTION_LETTER.match(text, box[0] + 1):
        return None
    option = _build_answer(text[label[0] : min(label[1], box[0])], True, bold_spans)
    return Extraction(option, _build_answer(text[slice(*box)], False, bold_spans))


def _find_formula_end(text: str, start: int, end: int) -> int:
    """Return the end index of the box, display block or LaTeX environment of the formula at `start`."""
    if text.startswith(BOX_OPEN, start):
        close_index = text.rfind(BOX_CLOSE, start, end) + 1
        return end if not close_index or _BOX_QUALIFIER.match(text, close_index) else close_index
    for opening, closing in ((r"\[", r"\]"), ("$$", "$$"), (r"\begin", "matrix}")):
        if (index := text.find(opening, start, end)) >= 0:
            end = max(end, text.find(closing, index + (20 if opening == r"\begin" else 2)) + len(closing))
    return end


def _build_answer(text: str, is_explicit: bool, bold_spans: tuple[str, ...]) -> FinalAnswer:
    if is_explicit:
        text = _EXPLANATION.split(text, maxsplit=1)[0]
    return FinalAnswer(text.replace(BOX_OPEN, "").replace(BOX_CLOSE, "").strip(), is_explicit, bold_spans)


def _find_explicit_answer(text: str, letters_are_options: bool) -> tuple[int, int] | None:
    """Return the span of the last label or box. "The answer is…" applies only with neither, or after a revision."""
    box = _find_last_box(text)
    prefilter_match = _LABEL_PREFILTER.search(text.replace("İ", "i").lower())  # only "İ" changes length when lowercased
    if not prefilter_match:
        return box
    position = max(prefilter_match.start() - _MAX_LABEL_PREFIX, 0)
    labels = [label for label in _LABEL.finditer(text, position) if not (label["letter"] and letters_are_options)]
    label = _find_last_value(text, labels)
    if label and box and label[0] <= box[0] < label[1] and " or " in text[label[0] : box[0]]:
        box = None  # the box contains only one of the line's alternatives
    best_span = max(filter(None, (label, box)), default=None)
    if best_span:
        cue = _REVISION_CUE.search(text, best_span[0])
        if cue is None:
            return best_span
        position = cue.end()
    phrases = _PHRASE.finditer(text, position)
    assertions = [match for match in phrases if not _CONDITION.search(text, match.start() - 80, match.start())]
    return _find_last_value(text, assertions) or best_span


def _find_last_value(text: str, labels: list[re.Match[str]]) -> tuple[int, int] | None:
    """Return the value span of the last of `labels` that has a nonempty value."""
    return next(filter(None, (_find_value_span(text, label.end()) for label in labels[:-4:-1])), None)


def _find_value_span(text: str, position: int) -> tuple[int, int] | None:
    """Return the span of the first nonblank line from `position`, including its continuation lines or list."""
    start = len(text) - len(text[position:].lstrip())
    end, is_continued, in_list = start, True, False
    for line in text[start:].splitlines(keepends=True):
        stripped_line = line.strip()
        is_item = _LIST_ITEM.match(stripped_line) is not None
        if stripped_line and not is_continued and not (in_list and is_item) and not stripped_line.startswith("or "):
            break
        end += len(line)
        if stripped_line:
            is_continued, in_list = stripped_line.endswith((":", "=", ",", BOX_OPEN, " or")), is_item
    return (start, end) if text[start:end].strip(' \n."') else None


def _find_last_box(text: str) -> tuple[int, int] | None:
    """Return the span of the boxes on the last line that contains a box, including a trailing unit."""
    close_index = text.rfind(BOX_CLOSE)
    open_index = text.rfind(BOX_OPEN, 0, max(close_index, 0))
    if open_index < 0 or close_index == open_index + 1:
        return None
    first_box = text.find(BOX_OPEN, text.rfind("\n", 0, open_index) + 1)
    first_end = text.find(BOX_CLOSE, first_box)
    is_separate = open_index - first_end > 80 or _BOX_SEPARATOR.search(text, first_end, open_index)
    if is_separate or _REVISION_CUE.search(text, first_box, open_index):
        first_box = open_index
    clause = _CLAUSE.match(text, close_index + 1)
    return first_box, clause.end() if clause else close_index
