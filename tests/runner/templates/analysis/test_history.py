from thinkworth.runner.templates.analysis.history import compute_checkpoint_saving


def test_only_reasoning_before_the_last_question_counts_as_saved():
    messages = [
        {"role": "assistant", "content": "<think>one two three</think>Yes"},
        {"role": "assistant", "content": "No", "reasoning_content": "four five"},
        {"role": "user", "content": "Why?"},
        {"role": "assistant", "content": None, "reasoning_content": "six"},
    ]
    saving = compute_checkpoint_saving({"messages": messages}, "Yes four five No Why?", lambda text: len(text.split()))
    assert (saving.saved_tokens, saving.stale_tokens, saving.prompt_tokens, saving.estimated) == (3, 2, 5, False)
