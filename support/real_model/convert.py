"""Downloads a SmolLM2 model and writes it in llama.cpp's format. Usage: MODEL FILE"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the weights' bfloat16)
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

_QUANTISED = gguf.GGMLQuantizationType.Q8_0


def convert(model, path):
    def read(name):
        return json.loads(Path(hf_hub_download(model, name)).read_bytes())

    config, draft = read("config.json"), path.with_suffix(".draft")
    writer = gguf.GGUFWriter(draft, "llama")
    _add_shape(writer, config)
    _add_vocabulary(writer, config, read("tokenizer.json"))
    writer.add_chat_template(read("tokenizer_config.json")["chat_template"])
    _add_weights(writer, config, load_file(hf_hub_download(model, "model.safetensors")))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(path)


def _add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_vocabulary(writer, config, tokenizer):
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_weights(writer, config, tensors):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, tensor in tensors.items():
        name, values = names.get_name(source, try_suffixes=(".weight",)), tensor.astype("float32")
        if "attn_q." in name or "attn_k." in name:
            values = _paired(values, head_size)
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, _QUANTISED), raw_dtype=_QUANTISED)


def _paired(rows, head_size):
    """The source rotates each row of a head with the row half a head later, and llama.cpp with the next one."""
    half = head_size // 2
    in_head = [row for first in range(half) for row in (first, first + half)]
    return rows[[start + row for start in range(0, len(rows), head_size) for row in in_head]]


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
