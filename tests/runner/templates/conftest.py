from contextlib import ExitStack, nullcontext

import gguf
import pytest
from support.helpers import SHARED_DATA

from thinkworth.runner.templates.loader import load_template
from thinkworth.runner.templates.rendering import sandbox

MAX_POOLED_SANDBOXES = 16


@pytest.fixture(scope="module")
def sandbox_pool():
    """Reuse the most recent sandbox processes across a module's tests, since startup dominates a check's time."""
    start_sandbox, pool = sandbox._start_sandbox, {}

    def open_pooled_sandbox(template):
        key = template.model_copy(update={"vocabulary": None})
        if key not in pool:
            stack = ExitStack()
            pool[key] = stack, stack.enter_context(start_sandbox(template))
        pool[key] = _, pooled_sandbox = pool.pop(key)  # reinsertion marks the entry as most recently used
        if len(pool) > MAX_POOLED_SANDBOXES:
            pool.pop(next(iter(pool)))[0].close()
        pooled_sandbox.template = template
        return nullcontext(pooled_sandbox)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sandbox, "_start_sandbox", open_pooled_sandbox)
        patch.setattr(sandbox, "_POLL_INTERVAL_SECONDS", 1)  # each idle process has a thread that polls its limits
        yield
    for stack, _ in pool.values():
        stack.close()


@pytest.fixture(scope="session")
def load_published():
    """A function that loads a published template by file name."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test files are missing from SHARED_DATA")
    return lambda name: load_template(str(SHARED_DATA / "templates" / f"{name}.jinja"))


@pytest.fixture
def write_gguf(tmp_path):
    """A function that writes a GGUF with a tokenizer and no weights. The first two special tokens are BOS and EOS."""

    def write_model(template, special_tokens=("<s>", "<|im_end|>", "<|im_start|>"), adds_bos=False, tool_template=None):
        path = tmp_path / "model.gguf"
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_token_list([*special_tokens, "hello", "xin chào"])
        writer.add_token_types([3] * len(special_tokens) + [1, 1])
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(1)
        writer.add_add_bos_token(adds_bos)
        writer.add_rope_freq_base(0.5)
        if template:
            writer.add_chat_template(template)
        if tool_template:
            writer.add_string("tokenizer.chat_template.tool_use", tool_template)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return path

    return write_model
