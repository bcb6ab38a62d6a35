"""Convert a SmolLM2 or SmolLM3 checkpoint to GGUF, with one tensor in memory at a time."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy)
import numpy as np
from gguf import GGMLQuantizationType as Quantisation
from numpy.typing import NDArray
from safetensors import safe_open

from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.paths import write_atomically

# Maps config.json's model_type to the GGUF architecture and llama.cpp's name for the pre-tokenizer.
ARCHITECTURES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "llama-bpe")}
BATCH_ROWS = 4096


@dataclass(frozen=True)
class _Tensor:
    shard: Path
    key: str
    shape: tuple[int, ...]

    def select_type(self, target_type: Quantisation) -> Quantisation:
        if len(self.shape) == 1:
            return Quantisation.F32
        # The embedding is also the output layer, where 4-bit quantisation reduces accuracy most.
        return Quantisation.Q8_0 if "embed_tokens" in self.key else target_type


def convert_checkpoint(checkpoint: Path, target: Path, type_name: str, name: str, progress: ProgressCallback) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    architecture, pre_tokenizer = ARCHITECTURES[config["model_type"]]
    target_type = Quantisation[type_name]
    writer = gguf.GGUFWriter(None, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{type_name}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_dimensions(writer, config)
    _add_vocabulary(writer, checkpoint, pre_tokenizer)

    tensors = _list_tensors(checkpoint)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for tensor in tensors:
        tensor_type = tensor.select_type(target_type)
        byte_count = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, tensor_type)))
        gguf_name = names.get_name(tensor.key, try_suffixes=(".weight",))
        assert gguf_name, f"{tensor.key} has no GGUF tensor name"
        writer.add_tensor_info(gguf_name, tensor.shape, np.dtype(np.float32), byte_count, raw_dtype=tensor_type)
    with write_atomically(target) as temporary_path, closing(writer):
        writer.write_header_to_file(temporary_path)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for index, tensor in enumerate(tensors):
            progress(f"Converting {name} to GGUF, once", index / len(tensors))
            writer.write_tensor_data(_quantise_tensor(tensor, tensor.select_type(target_type), config))


def _add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(writer: gguf.GGUFWriter, checkpoint: Path, pre_tokenizer: str) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    tokens = {token_id: (text, gguf.TokenType.NORMAL) for text, token_id in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        token_type = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        tokens[token["id"]] = (token["content"], token_type)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([tokens[token_id][0] for token_id in range(len(tokens))])
    writer.add_token_types([tokens[token_id][1] for token_id in range(len(tokens))])
    special_vocab = gguf.SpecialVocab(checkpoint, load_merges=True)
    special_vocab.add_special_token["bos"] = False  # neither tokenizer adds BOS, but llama-bpe would by default
    special_vocab.add_to_gguf(writer, quiet=True)


def _list_tensors(checkpoint: Path) -> list[_Tensor]:
    tensors = []
    for shard in sorted(checkpoint.glob("model*.safetensors")):
        with safe_open(shard, "numpy") as file:
            keys = file.keys()
            tensors += [_Tensor(shard, key, tuple(file.get_slice(key).get_shape())) for key in keys]
    return tensors


def _quantise_tensor(tensor: _Tensor, tensor_type: Quantisation, config: dict[str, Any]) -> NDArray[Any]:
    with safe_open(tensor.shard, "numpy") as file:
        weights = file.get_tensor(tensor.key)
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if head_count := head_counts.get(tensor.key.split(".")[-2]):
        # Hugging Face stores each head's rotary rows as two halves; ggml expects them interleaved.
        weights = weights.reshape(head_count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    batches = (weights[start : start + BATCH_ROWS] for start in range(0, len(weights), BATCH_ROWS))
    return np.concatenate([gguf.quantize(batch.astype(np.float32), tensor_type) for batch in batches])
