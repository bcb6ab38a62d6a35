"""Separation of a reply's answer from inline thinking and from text generated after the end of the turn."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TAG = r"(?i:think|thinking|thought|reasoning|seed:think)"
_HARMONY_HEADER = r"(?:<\|end\|>\s{0,4})?(?:<\|start\|>assistant\s{0,4})?<\|channel\|>"
_THINKING_START = (
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>|<\|channel>thought"
    rf"|{_HARMONY_HEADER}analysis<\|message\|>"
)
_THINKING_END = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    rf"|{_HARMONY_HEADER}final(?: ?<\|constrain\|>\w{{1,20}})?<\|message\|>"
    rf"|{_HARMONY_HEADER}(?=commentary to=)|<\|end\|><\|start\|>assistant(?= to=)"  # a tool call's header follows
    r"|assistantfinal"  # the gpt-oss marker after its special tokens are stripped
)
_ANSWER_WRAPPER = r"</?response>|<\|(?:begin|end)_of_solution\|>|<\|(?:START|END)_RESPONSE\|>"
_ASSISTANT_HEADER = (
    r"<\|im_start\|>assistant|<\|start_header_id\|>assistant<\|end_header_id\|>|<\|assistant\|>|<｜Assistant｜>"
    r"|<\|start_of_role\|>assistant<\|end_of_role\|>|<start_of_turn>model|<\|turn>model|<seed:bos>assistant"
)
_TURN_END = (
    r"<\|(?:im_(?:start|end|user|system|assistant)|eot_id|eom_id|start_header_id|end_of_text|endoftext|end|start|return"
    r"|call|user|system|observation|start_of_role|END_OF_TURN_TOKEN)\|>|<(?:start|end)_of_turn>|<\|turn>|<turn\|>"
    r"|<seed:[be]os>|<｜(?:User|end▁of▁sentence)｜>|\[/?INST\]|<eos>|</s>"
)
_MARKER = re.compile(
    rf"(?:(?P<open_tag>{_THINKING_START})|(?P<close_tag>{_THINKING_END})|(?P<wrapper>{_ANSWER_WRAPPER})"
    rf"|(?P<assistant>{_ASSISTANT_HEADER})|(?P<turn_end>{_TURN_END}))"
)
_MARKER_START = re.compile(r"<(?=[/|｜A-Za-z])|\[(?=[/A-Z])|◁|assistantf")

# A server that strips special tokens leaves only the role name. Since prose may contain such a line, it is a turn
# header only after a labelled or numeric answer, or if it is a bare `user` followed by an assistant header.
_PLAIN_TURN_HEADER = re.compile(
    r"\n(?:(?P<bare_role>user)[ \t]*\n|(?:#{1,4} )?(?:User|USER|Human|Question|Q|用户|问题|Câu hỏi)[:：])"
    r"|assistant(?<=\Sassistant)\n\n"
)
_LABELLED_ANSWER = re.compile(r"(?:Answer|答案|Đáp án|(?<![^\n])A)\**[:：]")
_PLAIN_ASSISTANT_HEADER = re.compile(r"\n(?:assistant|model)[ \t]*\n")


@dataclass(frozen=True, slots=True)
class SplitReply:
    thinking: str  # empty if the thinking block is empty or absent
    answer: str
    has_overrun: bool  # an end-of-turn or role marker was found, and the text after it was dropped
    is_unclosed: bool  # the turn ended inside a thinking block


def split_thinking(content: str, starts_in_thinking: bool = False) -> SplitReply:
    """Split `content` into thinking and answer. Text before an unmatched closing marker is thinking."""
    thinking_parts: list[str] = []
    answer_parts: list[str] = []
    in_thinking, has_overrun, has_answer, position = starts_in_thinking, False, False, 0
    for marker in _find_markers(content):
        if marker[0] == "</s>" and content.startswith("<s>", max(content.rfind("<", position, marker.start()), 0)):
            continue  # `marker` closes an HTML strikethrough tag
        text, position = content[position : marker.start()], marker.end()
        (thinking_parts if in_thinking else answer_parts).append(text)
        has_answer = has_answer or (not in_thinking and bool(text.strip()))
        if marker.lastgroup == "turn_end" or (marker.lastgroup == "assistant" and has_answer):
            has_overrun = True
            break
        # A closing marker may end an unopened block, unless it is a duplicate with no text after it.
        is_unopened = marker.lastgroup == "close_tag" and not in_thinking
        if is_unopened and (not thinking_parts or content[position : position + 200].strip()):
            thinking_parts += answer_parts
            answer_parts, has_answer = [], False
        if marker.lastgroup in ("open_tag", "close_tag") or marker[0] == "<response>":
            in_thinking = marker.lastgroup == "open_tag"
    else:
        (thinking_parts if in_thinking else answer_parts).append(content[position:])
    answer_text = "".join(answer_parts)
    end = _find_plain_turn_start(answer_text)
    thinking = "\n".join(filter(None, map(str.strip, thinking_parts)))
    return SplitReply(thinking, answer_text[:end].strip(), has_overrun or end is not None, in_thinking)


def _find_markers(content: str) -> Iterator[re.Match[str]]:
    """Yield the markers in `content`. Prefiltering with `_MARKER_START` is several times faster than `finditer`."""
    position = 0
    while start := _MARKER_START.search(content, position):
        marker = _MARKER.match(content, start.start())
        position = marker.end() if marker else start.end()
        if marker:
            yield marker


def _find_plain_turn_start(answer: str) -> int | None:
    turn = _PLAIN_TURN_HEADER.search(answer)
    if turn is None:
        return None
    has_assistant_turn = turn["bare_role"] and _PLAIN_ASSISTANT_HEADER.search(answer, turn.end())
    if has_assistant_turn or answer[: turn.start()].strip(" .\n").isdigit():
        return turn.start()
    label = _LABELLED_ANSWER.search(answer)
    turn = label and _PLAIN_TURN_HEADER.search(answer, label.end())
    return turn.start() if turn else None
