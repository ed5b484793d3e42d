"""Download a SmolLM2 model and write it as a Q8_0 GGUF, without torch."""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REVISIONS = {
    "SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
}


def fetch(model: str, name: str, folder: Path) -> Path:
    repository, revision = f"HuggingFaceTB/{model}", REVISIONS[model]
    return Path(hf_hub_download(repository, name, revision=revision, local_dir=folder))


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if token in special else kinds.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], path: Path) -> None:
    # Read by hand: the safetensors package cannot give bfloat16 to NumPy.
    raw = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    header = json.loads(raw[8:start].tobytes())
    header.pop("__metadata__", None)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    kinds = gguf.GGMLQuantizationType
    for name, entry in header.items():
        first, last = entry["data_offsets"]
        data = np.asarray(raw[start + first : start + last])
        tensor = gguf.dequantize(data, kinds[entry["dtype"]]).reshape(entry["shape"])
        if heads := rotary_heads.get(name.split(".")[-2]):
            # llama.cpp wants each head's rotary rows interleaved.
            halves = tensor.reshape(heads, 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise ValueError(f"{name} is not a Llama tensor")
        kind = kinds.Q8_0 if tensor.ndim == 2 else kinds.F32
        writer.add_tensor(gguf_name, gguf.quantize(tensor, kind), raw_dtype=kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=REVISIONS)
    parser.add_argument("downloads", type=Path, help="folder for the original files")
    parser.add_argument("output", type=Path, help="GGUF file to write")
    args = parser.parse_args()

    config = json.loads(fetch(args.model, "config.json", args.downloads).read_bytes())
    tokenizer = json.loads(
        fetch(args.model, "tokenizer.json", args.downloads).read_bytes()
    )
    weights = fetch(args.model, "model.safetensors", args.downloads)

    print("Converting to GGUF", flush=True)
    writer = gguf.GGUFWriter(args.output, "llama")
    writer.add_name(args.model)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    add_shape(writer, config)
    add_tokenizer(writer, config, tokenizer)
    add_tensors(writer, config, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
