import pytest
from support.scoring_cases import get_outcome

from thinkworth.runner.scoring.extraction.thinking import SplitReply, split_thinking
from thinkworth.runner.scoring.models import Reply

MARKER_PAIRS = [
    ("<think>", "</think>"),
    ("<think>", "</think><response>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKER_PAIRS)
def test_split_handles_paired_unopened_and_unclosed_markers(opening, closing):
    expected = SplitReply("Maybe 8.", "6", has_overrun=False, is_unclosed=False)
    assert split_thinking(f"{opening}Maybe 8.{closing}6") == expected
    assert split_thinking(f"Maybe 8.{closing}6") == expected
    assert split_thinking(f"Maybe 8.{closing}6", starts_in_thinking=True) == expected
    assert split_thinking(f"{opening}Maybe 8.") == SplitReply("Maybe 8.", "", has_overrun=False, is_unclosed=True)
    assert split_thinking(f"{opening}\n\n{closing}\n6").thinking == ""


@pytest.mark.parametrize(
    "overrun",
    [
        "<|im_end|>\n<|im_start|>user\nAgain?<|im_end|><think>8</think>Answer: 8",
        "<|eot_id|><|start_header_id|>assistant<|end_header_id|>Answer: 8",
        "<end_of_turn>\n<start_of_turn>user",
        "<｜end▁of▁sentence｜><｜User｜>",
        "</s>[INST] Again?",
        "<|assistant|>Answer: 8",
        "\nuser\nAgain?\nassistant\nAnswer: 8",
        "\n\nUser: Again?\nAssistant: Answer: 8",
        "\n\nQuestion: And 4 lines?\nAnswer: 8",
    ],
)
def test_text_after_end_of_turn_is_dropped_at_token_limit(overrun):
    assert split_thinking("Answer: 6" + overrun) == SplitReply("", "Answer: 6", has_overrun=True, is_unclosed=False)
    assert get_outcome("How many?", "6", Reply("Answer: 6" + overrun, finish_reason="length")) == "correct"


@pytest.mark.parametrize(
    "content", ["Roles:\nadmin\nuser\nguest", "Question: How many?\nAnswer: 6", "a < b and <s>old</s> [1]"]
)
def test_text_without_markers_is_unchanged(content):
    assert split_thinking(content) == SplitReply("", content, has_overrun=False, is_unclosed=False)


def test_duplicate_closing_marker_preserves_answer():
    assert split_thinking("<think>Hm.</think>6</think>").answer == "6"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Reply("Answer: 6", finish_reason="length"), "cut_off"),
        (Reply("Answer: 6<think>But", finish_reason="length"), "cut_off"),
        (Reply("<think>6<|im_end|>", finish_reason="length"), "cut_off"),
        (Reply("", reasoning="Answer: 6", finish_reason="stop"), "no_answer"),
        (Reply("Answer: 6", starts_in_thinking=True, finish_reason="stop"), "no_answer"),
        (Reply("Answer: 8", reasoning="Answer: 6"), "wrong"),
        (Reply(" \n"), "no_answer"),
    ],
)
def test_truncated_or_empty_reply_has_expected_outcome(reply, outcome):
    assert get_outcome("How many?", "6", reply) == outcome
