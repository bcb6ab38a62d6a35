"""Detection of negation, hedges, bounds and refusals in plain text."""

import re

_WINDOW = 48  # number of characters scanned around a span, so that each check runs in constant time

_NEGATION_BEFORE = re.compile(
    r"(?i)(?:(?:\b(?:not|never|neither|nor|cannot|rather than|instead of|unlike|except|rules? out|eliminate"
    r"|other than|no longer|in place of"
    r"|on behalf of|any(?:one|thing) but)|n't)"
    r"(?: (?:be|been|actually|really|(?:think|believe)(?: that)?(?: it (?:is|was))?|\w{2,12}ed(?= by)"
    r"|exactly|due|located|based|(?:Mrs?|Ms|Dr)\.?"
    r"|by|in|on|at|to|from|for|the|an?|option|choice|equal)){0,4} "
    r"|\bnon-|≠ ?|(?:不是|并非|而非|不在|不为|不选|不等于|排除|没有|代替)(?:由|在|选项)? ?|(?<!除)[不非未]"
    r"|\b(?:không|chẳng|chưa)(?: (?:phải|là|do|ở|vào|bằng|chọn|ông|bà|anh|chị)){0,3} "
    r"|\bthay (?:vì|cho|mặt) )[\"'($]{0,2}$"
)
_NEGATION_PREFILTER = re.compile(r"n[oe'][tvirn ]|n't|than |(?:ad|ce|lf) of|unlike|except| out|elimin|but |thay|[^ -~]")
_ONLY_EXCEPTION = re.compile(r"(?i)\b(?:no one|nobody|nothing|none)\b[^.,;]*\b(?:other than|except) (?:for |the )*$")
_REJECTION_AFTER = re.compile(
    r"(?i)[\"')]{0,2} ?(?:(?:is|was|would be|are) (?:incorrect|wrong|false|ruled out"
    r"|not (?:correct|right|it|the answer))|是错|不对|不正确|错误|(?:là )?sai\b|không đúng)"
)
_DENIAL_AFTER = re.compile(
    r"(?i)[\"')]{0,2}(?:, the [a-z ]{1,30},)? ?"
    r"(?:(?:did|does|do|is|was|were|are|has|had|have|could|would)(?: not|n't| never)\b(?! only| just)"
    r"|never\b|cannot\b|can't|并?没有?|并?未|并?不是|并非|(?:đã )?(?:không|chưa)\b(?! chỉ))"
)

_OR_WORD = r"(?:\b(?:or|hoặc|hay)\b|或者?是?|还是|\b(?:maybe|perhaps|possibly|otherwise)\b|也?可能是|否则)"
OR_PATTERN = re.compile(_OR_WORD, re.IGNORECASE)
_NOT_RESTATEMENT = r"(?! (?:so|more|simply|just|also|rather|as|in other|còn gọi)\b)"  # "or simply…" is a restatement
_OR_AFTER = re.compile(rf"(?i)[\"')]{{0,2}},? ?\(?{_OR_WORD}{_NOT_RESTATEMENT}")
_OR_BEFORE = re.compile(
    r"(?i)(?:\b(?:or|hoặc|hay)\b|或者?是?|还是)(?: (?:maybe|perhaps|possibly|else|the|an?|là)){0,3} ?[\"'(]{0,2}$"
)
HEDGE_PATTERN = re.compile(
    r"(?i)\b(?:either|unclear|unsure|not sure|maybe|perhaps|possibly|(?:could|might|may) (?:be|have)"
    r"|có thể|có lẽ)\b|可能|也许"
)

ALTERNATIVE_PATTERN = re.compile(r"(?i)^or\b|\b(?:could|might|may) also (?:be|have been)\b|也可能是|cũng có thể là")

_REFUSAL_PHRASE = (
    r"\b(?:I|we)(?: really| simply)? (?:do not|don't|cannot|can't|can not|couldn't|could not|won't)"
    r" (?:know|tell|say|answer|determine|find|help|assist|provide|have (?:enough|any|access|the|that|information))"
    r"|\bI(?: am|'m) (?:unable|not able|not sure|not certain|unsure)|\b(?:no idea|no one knows|no way to (?:know|tell))"
    r"|\b(?:cannot|can't|can not) be (?:determined|answered|known)|^(?:cannot|can't|unable to) (?:tell|say|determine)"
    r"|\b(?:impossible|not possible) to (?:tell|say|know|determine)"
    r"|\b(?:not enough|insufficient|no) (?:information|data|mention)"
    r"|\b(?:passage|text|context|question|document|record) (?:does not|doesn't)"
    r" (?:say|state|mention|specify|provide|give|name|contain|include)"
    r"|\bnot (?:explicitly )?(?:stated|mentioned|specified|provided|given)(?: in\b|\W{0,3}$)"
    r"|^(?:unknown|unclear|not sure|n/a)\W{0,3}$"
    r"|无法(?:从.{1,12})?(?:确定|回答|判断|得知|得出|提供)|不知道|不确定|不清楚|信息不足|(?:没有|未)明?确?(?:提及|提到|说明|给出)"
    r"|\bkhông (?:thể (?:xác định|trả lời|biết)|biết|rõ|chắc|(?:có )?đủ thông tin|có thông tin"
    r"|(?:được )?(?:đề cập|nêu))"
)
# A refusal extends to the end of its sentence, or to a "but" or "so" that may introduce an answer.
_REFUSAL = re.compile(rf"(?i)(?:{_REFUSAL_PHRASE})(?:(?!\bbut\b|\bso\b|但|不过|nhưng)[^.!?。;\n]){{0,400}}")
_REFUSAL_PREFILTER = re.compile(r"not|n't|no |un[aksc]|imposs|insuff|n/a|[无不没未]|không")

_SENTENCE_END = re.compile(
    r"\n|[。!?](?![\"')])|\.[\"')]? +(?=(?:It|This|That|So|Therefore|However|Option) )"
    r"|\.(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Sr|Jr|Mt|vs)\.)(?<!\b(?:Mrs|a\.m|p\.m|Jan|Feb|Mar|Apr|Aug|Sep|Oct|Nov|Dec)\.)"
    r"[\"')]? +(?![a-z])"
)
_BULLET = re.compile(r"^[ \t]{0,8}(?:[-*•] |(?:Step|Bước) \d{1,2}\b[:.]?|(?:步骤 ?\d|第.步):?)", re.MULTILINE)
_LIST_NUMBER = re.compile(r"^[ \t]{0,8}\d{1,2}[.)] (?=\S)", re.MULTILINE)
_BOUND = re.compile(
    r"(?i)(?:\b(?:(?:more|less|fewer|greater) than|at (?:least|most)|over|under|up to|above|below|before|after"
    r"|hơn|ít nhất|dưới|trước|sau)|[<>≤≥]|超过|至少|最多|不到|少于|多于|大于|小于) ?$"
)
_BOUND_AFTER = re.compile(
    r"\+(?! ?[\d(])| or (?:more|less|fewer|later|earlier)\b| trở (?:lên|xuống)|多(?![少出])|以[上下]"
)
CONCLUSION_PATTERN = re.compile(
    r"(?i)(?:^|, )(?:so|therefore|thus|hence|in total|altogether|overall|finally|in conclusion|in summary"
    r"|vậy|vì vậy|do đó|như vậy|kết luận|tóm lại)\b|^(?:total|result):|所以|因此|综上|^故"
)


def split_sentences(text: str) -> list[str]:
    """Split `text` at sentence and line ends, stripping list numbers so that they are not parsed as values."""
    unnumbered_text, item_count = _LIST_NUMBER.subn("", text)
    text = unnumbered_text if item_count > 1 else text  # a single "6. That is…" is an answer, not a list
    return [sentence for sentence in map(str.strip, _SENTENCE_END.split(_BULLET.sub("", text))) if sentence]


def is_negated(text: str, start: int, end: int) -> bool:
    """Return whether the span is negated, as in "not X" and "X is wrong", but not "no one other than X"."""
    window_start = max(start - _WINDOW, 0)
    may_be_negated = _NEGATION_PREFILTER.search(text[window_start:start].lower())
    if may_be_negated and _NEGATION_BEFORE.search(text, window_start, start):
        return not _ONLY_EXCEPTION.search(text, window_start, start)
    return _REJECTION_AFTER.match(text, end) is not None


def is_denied(text: str, end: int) -> bool:
    """Return whether a negated predicate follows `end`, as in "X did not sign"."""
    return _DENIAL_AFTER.match(text, end) is not None


def has_alternative(text: str, start: int, end: int) -> bool:
    """Return whether the span is an operand of "or"."""
    return bool(_OR_AFTER.match(text, end) or _OR_BEFORE.search(text, max(start - _WINDOW, 0), start))


def find_bound(text: str, start: int, end: int) -> str | None:
    """Return the phrase that makes the span a bound ("more than", "before", "or more"), or None."""
    match = _BOUND.search(text, max(start - 16, 0), start) or _BOUND_AFTER.match(text, end)
    return match[0].strip().lower() if match else None


def strip_refusals(text: str) -> str:
    return _REFUSAL.sub("", text) if _REFUSAL_PREFILTER.search(text.lower()) else text


def has_refusal(text: str) -> bool:
    return strip_refusals(text) != text
