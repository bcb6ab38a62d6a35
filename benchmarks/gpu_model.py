"""Write a GGUF with Qwen3-8B's dimensions and random Q4_K weights, for benchmarks/gpu.py.

    python benchmarks/gpu_model.py llama.cpp/models/ggml-vocab-qwen2.gguf random-8b.gguf

The tokenizer is copied from the first argument, which may be any GGUF. The output takes 4.6 GB.
"""

import argparse
import re
from pathlib import Path

import gguf
import numpy as np

LAYER_COUNT, EMBEDDING_LENGTH, FEED_FORWARD_LENGTH = 36, 4096, 12288
HEAD_COUNT, KV_HEAD_COUNT, HEAD_SIZE = 32, 8, 128
LOGIT_DEVIATION = 8  # concentrates the probability on a few tokens, as in a trained model
BLOCK_LENGTH, BLOCK_BYTES = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType.Q4_K]
UNIT_SCALES = [1] * 8 + [0x11] * 4  # a Q4_K block's eight 6-bit scales and minimums, all 1
NIBBLE_MEAN, NIBBLE_DEVIATION = 7.5, 4.61
WORD_PATTERN = re.compile(r"[Ġ▁]?[A-Za-z]+")


def create_matrix(generator: np.random.Generator, row_count: int, column_count: int, gain: float = 1) -> np.ndarray:
    """Return Q4_K rows with mean 0 that scale an input of unit variance by `gain`."""
    block_count, scale = row_count * column_count // BLOCK_LENGTH, gain / column_count**0.5 / NIBBLE_DEVIATION
    blocks = generator.integers(2**64, size=(block_count, BLOCK_BYTES // 8), dtype=np.uint64).view(np.uint8)
    blocks[:, :16] = [*np.array([scale, scale * NIBBLE_MEAN], np.float16).tobytes(), *UNIT_SCALES]
    return blocks.reshape(row_count, -1)


def create_tensors(tokens: list[str]) -> dict[str, np.ndarray]:
    generator, kv_length = np.random.default_rng(0), KV_HEAD_COUNT * HEAD_SIZE
    output = create_matrix(generator, len(tokens), EMBEDDING_LENGTH, LOGIT_DEVIATION)
    # Only words get high logits, so each token is one stream event and every reply runs to its `max_tokens`.
    output[[WORD_PATTERN.fullmatch(token) is None for token in tokens]] = 0
    tensors = {
        "token_embd": create_matrix(generator, len(tokens), EMBEDDING_LENGTH, EMBEDDING_LENGTH**0.5),
        "output_norm": np.ones(EMBEDDING_LENGTH, np.float32),
        "output": output,
    }
    norm_lengths = dict.fromkeys(("attn_norm", "ffn_norm"), EMBEDDING_LENGTH)
    norm_lengths |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), HEAD_SIZE)
    shapes = dict.fromkeys(("attn_q", "attn_output"), (EMBEDDING_LENGTH, EMBEDDING_LENGTH))
    shapes |= dict.fromkeys(("attn_k", "attn_v"), (kv_length, EMBEDDING_LENGTH))
    shapes |= dict.fromkeys(("ffn_gate", "ffn_up"), (FEED_FORWARD_LENGTH, EMBEDDING_LENGTH))
    shapes["ffn_down"] = EMBEDDING_LENGTH, FEED_FORWARD_LENGTH
    for layer in range(LAYER_COUNT):
        tensors |= {f"blk.{layer}.{name}": np.ones(length, np.float32) for name, length in norm_lengths.items()}
        tensors |= {f"blk.{layer}.{name}": create_matrix(generator, *shape, 0.5) for name, shape in shapes.items()}
    return tensors


def write_model(vocabulary_file: Path, model_file: Path) -> None:
    writer = gguf.GGUFWriter(model_file, "qwen3")
    writer.add_block_count(LAYER_COUNT)
    writer.add_context_length(40960)
    writer.add_embedding_length(EMBEDDING_LENGTH)
    writer.add_feed_forward_length(FEED_FORWARD_LENGTH)
    writer.add_head_count(HEAD_COUNT)
    writer.add_head_count_kv(KV_HEAD_COUNT)
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)
    fields = gguf.GGUFReader(vocabulary_file).fields
    for name, field in fields.items():
        if name.startswith("tokenizer.ggml."):
            writer.add_key_value(name, field.contents(), *field.types)
    for name, tensor in create_tensors(fields["tokenizer.ggml.tokens"].contents()).items():
        quantisation = gguf.GGMLQuantizationType.Q4_K if tensor.dtype == np.uint8 else None
        writer.add_tensor(f"{name}.weight", tensor, raw_dtype=quantisation)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vocabulary_file", type=Path)
    parser.add_argument("model_file", type=Path)
    write_model(**vars(parser.parse_args()))
