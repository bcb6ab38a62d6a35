import pytest

from thinkworth.runner.templates.markers import opens_thinking


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("<|im_start|>assistant\n<think>\n", True),
        ("<|im_start|>assistant\n<think>\nOkay, so", True),
        ("<|turn>model\n<|channel>thought\n", True),
        ("[/INST][THINK]", True),
        ("<|im_start|>assistant\n<think>\n\n</think>\n\n", False),
        ("<|assistant|></think>", False),
        ("<|im_start|>user\nWhat is <think>?<|im_end|>\n<|im_start|>assistant\n", False),
        ("[INST]What is <think>?[/INST]", False),
        ("User: What is <think>?\n\nAssistant:", False),
        ("<|turn>system\n<|think|><turn|>\n<|turn>model\n", False),
        ("", False),
    ],
)
def test_opens_thinking_detects_unclosed_block(prompt, expected):
    assert opens_thinking(prompt) is expected
