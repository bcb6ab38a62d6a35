import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thinkworth.runner.templates.checks.replies import check_replies

NO_THINKING = {
    "outcome": "correct",
    "finish_reason": "stop",
    "thinking_chars": 0,
    "leaked_thinking_chars": 0,
    "answer_chars": 200,
    "thinking_tokens": 0.0,
    "completion_tokens": 50.0,
    "role_bleed": False,
}
THINKING = NO_THINKING | {"thinking_chars": 1200, "thinking_tokens": 300.0, "completion_tokens": 350.0}
LEAKED = THINKING | {"leaked_thinking_chars": 1200}
UNCOUNTED = THINKING | {"thinking_tokens": math.nan, "completion_tokens": math.nan}
REOPENED = THINKING | {"leaked_thinking_chars": 950, "thinking_tokens": 64.0}
ROLE_BLEED = NO_THINKING | {"role_bleed": True}


def build_truncated_row(token_count, thinking=False):
    length_column = "thinking_chars" if thinking else "answer_chars"
    truncated_fields = {
        "outcome": "cut_off",
        "finish_reason": "length",
        "completion_tokens": float(token_count),
        "answer_chars": 0,
    }
    return (
        NO_THINKING
        | truncated_fields
        | {length_column: token_count * 4, "thinking_tokens": float(token_count * thinking)}
    )


def get_severities(rows, mode, max_tokens=4096):
    findings = check_replies(pd.DataFrame(rows, columns=list(NO_THINKING)), mode=mode, max_tokens=max_tokens)
    return {finding.code: finding.severity for finding in findings}


@pytest.mark.parametrize(
    ("rows", "mode", "max_tokens", "expected"),
    [
        ([], "on", 4096, {}),
        ([NO_THINKING] * 20, "off", 4096, {}),
        ([THINKING] * 20, "on", 4096, {}),
        ([THINKING] * 3, "off", 4096, {"thinking-not-off": "fault"}),
        ([THINKING] * 10 + [NO_THINKING] * 90, "off", 4096, {"thinking-not-off": "note"}),
        ([THINKING] * 11 + [NO_THINKING] * 89, "off", 4096, {"thinking-not-off": "fault"}),
        ([LEAKED] * 5, "off", 4096, {"thinking-not-off": "fault", "thinking-in-answer": "fault"}),
        ([LEAKED] * 20, None, None, {"thinking-in-answer": "note"}),
        ([NO_THINKING] * 20, "on", 4096, {"thinking-missing": "fault"}),
        ([NO_THINKING] * 20, "high", 4096, {"thinking-missing": "fault"}),
        ([NO_THINKING] * 4, "on", 4096, {"thinking-missing": "note"}),
        ([NO_THINKING] * 16 + [THINKING] * 4, "on", 4096, {"thinking-missing": "note"}),
        ([NO_THINKING] * 20, "0", 4096, {}),
        ([NO_THINKING] * 20, None, None, {}),
        ([THINKING] * 20, "64", 4096, {"budget-ignored": "fault"}),
        ([THINKING] * 20, "0", 4096, {"budget-ignored": "fault"}),
        ([UNCOUNTED] * 20, "64", 4096, {"budget-ignored": "fault"}),
        ([THINKING] * 20, "280", 4096, {}),
        ([REOPENED] * 20, "64", 4096, {"budget-ignored": "fault", "thinking-in-answer": "fault"}),
        ([ROLE_BLEED] * 5 + [NO_THINKING] * 15, "off", 4096, {"role-bleed": "fault"}),
        ([ROLE_BLEED] * 2 + [NO_THINKING], "off", 4096, {"role-bleed": "note"}),
        ([build_truncated_row(4096)] * 10, "off", 4096, {"never-stops": "fault"}),
        ([build_truncated_row(1024)] * 10 + [NO_THINKING] * 10, "off", 1024, {"never-stops": "fault"}),
        ([build_truncated_row(4096)] + [NO_THINKING] * 19, "off", 4096, {"never-stops": "note"}),
        (
            [build_truncated_row(64) | {"role_bleed": True}] * 5,
            "off",
            64,
            {"never-stops": "fault", "role-bleed": "fault"},
        ),
        ([build_truncated_row(128)] * 20, "off", 128, {}),
        ([build_truncated_row(2048)] * 10 + [NO_THINKING | {"answer_chars": 6000}] * 10, "off", 2048, {}),
        ([build_truncated_row(4096, thinking=True)] * 20, "on", 4096, {"tokens-spent-on-thinking": "note"}),
    ],
)
def test_replies_produce_expected_findings(rows, mode, max_tokens, expected):
    assert get_severities(rows, mode, max_tokens) == expected


@pytest.mark.parametrize(
    ("token_count", "max_tokens", "expected_limit"), [(64, 64, 4096), (4096, 4096, 8192), (3000, None, 8192)]
)
def test_truncated_thinking_suggests_a_token_limit(token_count, max_tokens, expected_limit):
    (finding,) = check_replies(
        pd.DataFrame([build_truncated_row(token_count, thinking=True)]), mode="on", max_tokens=max_tokens
    )
    assert f"Raise the token cap to {expected_limit}" in finding.message
    assert (f"--max-tokens {expected_limit}" in finding.message) == (max_tokens is not None)
    assert "context" not in finding.message


def test_full_context_is_distinguished_from_token_limit():
    (finding,) = check_replies(pd.DataFrame([build_truncated_row(900, thinking=True)]), mode="on", max_tokens=4096)
    assert "context size" in finding.message


def test_nullable_columns_are_supported():
    frame = pd.DataFrame([UNCOUNTED | {"finish_reason": None}] * 5).convert_dtypes()
    assert [finding.code for finding in check_replies(frame, mode="64", max_tokens=None)] == ["budget-ignored"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                NO_THINKING,
                THINKING,
                LEAKED,
                UNCOUNTED,
                ROLE_BLEED,
                build_truncated_row(4096),
                build_truncated_row(99, True),
            ]
        ),
        max_size=2,
    ),
    st.sampled_from(["off", "on", "0", "64", "high", None]),
)
def test_two_replies_never_produce_a_fault(rows, mode):
    assert "fault" not in get_severities(rows, mode).values()


def test_replies_ending_in_thinking_produce_only_a_note():
    unanswered_row = THINKING | {"outcome": "no_answer", "answer_chars": 0}
    (finding,) = check_replies(pd.DataFrame([unanswered_row] * 9 + [THINKING]), mode="on", max_tokens=4096)
    assert (finding.code, finding.severity, finding.message[:7]) == ("ends-in-thinking", "note", "9 of 10")
