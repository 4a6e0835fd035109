"""Fetch a small model for `make test-model`, and convert it to llama.cpp's format."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy
import safetensors
from huggingface_hub import snapshot_download

from tests.support.programs import SMALL_MODEL

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    if SMALL_MODEL.exists():
        return
    print(f"Installing {NAME}", flush=True)
    folder = Path(
        snapshot_download(NAME, allow_patterns=["config.json", "*token*", "*.safetensors"])
    )
    config = json.loads((folder / "config.json").read_text())
    SMALL_MODEL.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(unfinished := SMALL_MODEL.with_suffix(".part"), "llama")
    _add_shape(writer, config)
    _add_vocabulary(writer, folder)
    _add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(SMALL_MODEL)


def _add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer: Any, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    tokens, special = sorted(ids, key=ids.get), {x["content"] for x in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if x in special else kinds.NORMAL for x in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def _add_weights(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        # They are bfloat16, which is the upper half of a float32.
        bits = numpy.frombuffer(stored["data"], numpy.uint16).astype(numpy.uint32) << 16
        weights = bits.view(numpy.float32).reshape(stored["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where the hub's layout pairs a head's two halves.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        weights = weights.astype(numpy.float16 if weights.ndim == 2 else numpy.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)


if __name__ == "__main__":
    main()
