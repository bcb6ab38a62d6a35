from hypothesis import given, settings
from hypothesis import strategies as st

from thinkworth.runner.templates.display import Change, diff_words, highlight_prompt
from thinkworth.runner.templates.vocabulary import Vocabulary

FRAGMENTS = ["<|im_start|>", "<think>", "</think>", "[INST]", "<", ">", " ", "\n", "\t", "word", "长", "é", "\xa0"]
prompts = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)


def test_highlight_classifies_spans():
    spans = highlight_prompt("<|im_start|>a b\n<think>why </think>so")
    assert [(span.visible_text, span.kind, span.thinking) for span in spans] == [
        ("<|im_start|>", "special", False),
        ("a b", "text", False),
        ("↵\n", "whitespace", False),
        ("<think>", "special", True),
        ("why", "text", True),
        ("·", "whitespace", True),
        ("</think>", "special", True),
        ("so", "text", False),
    ]


def test_marker_outside_vocabulary_is_highlighted_as_text():
    vocabulary = Vocabulary(special_tokens=frozenset({"<|im_end|>"}))
    assert [span.kind for span in highlight_prompt("<eot><|im_end|>", vocabulary)] == ["text", "special"]


def test_diff_does_not_split_markers_or_phrases():
    assert diff_words("<|im_start|>one two three.", "<|turn>one four five.") == [
        Change("<|im_start|>", "removed"),
        Change("<|turn>", "added"),
        Change("one ", "same"),
        Change("two three", "removed"),
        Change("four five", "added"),
        Change(".", "same"),
    ]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(prompts, prompts)
def test_spans_and_diffs_reconstruct_their_input(old_prompt, new_prompt):
    assert "".join(span.text for span in highlight_prompt(old_prompt)) == old_prompt
    changes = diff_words(old_prompt, new_prompt)
    assert "".join(change.text for change in changes if change.kind != "added") == old_prompt
    assert "".join(change.text for change in changes if change.kind != "removed") == new_prompt
