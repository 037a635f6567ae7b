"""`python to_gguf.py REPOSITORY FILE` downloads a SmolLM2 model and writes it as a Q8_0 GGUF for llama.cpp.

llama.cpp's own converter needs PyTorch, and its conda package does not ship it.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

Q8 = gguf.GGMLQuantizationType.Q8_0


def tensors(path):
    """The BF16 tensors of a safetensors file, as float32."""
    data = np.memmap(path, mode="r")
    start = 8 + int(data[:8].view("<u8")[0])
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
            first, last = entry["data_offsets"]
            halves = data[start + first : start + last].view("<u2")
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def interleaved(weights, heads):
    """Hugging Face keeps the two halves of each rotary pair apart, and llama.cpp side by side."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer, tokenizer, template):
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def add_weights(writer, config, path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in tensors(path):
        if heads := rotary.get(name.split(".")[-2]):
            weights = interleaved(weights, heads)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            writer.add_tensor(renamed, gguf.quantize(weights, Q8), raw_dtype=Q8)


def convert(repository, target):
    def read(name):
        return json.loads(Path(hf_hub_download(repository, name)).read_bytes())

    config = read("config.json")
    unfinished = Path(f"{target}.part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, read("tokenizer.json"), read("tokenizer_config.json")["chat_template"])
    add_weights(writer, config, hf_hub_download(repository, "model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


if __name__ == "__main__":
    convert(*sys.argv[1:])
