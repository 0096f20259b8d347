"""Convert SmolVLM's checkpoint to the two GGUF files that Ollama imports."""

import json

import gguf
import numpy as np
from safetensors import safe_open

from rooftop_agents.local.checkpoint import Checkpoint

IMAGE_SIDE_PX = 128
"""A quarter of the trained side, so that an image costs a sixteenth of the time."""


def convert_language_model(source_directory, output_path):
    config = _read_json(source_directory / "config.json")["text_config"]
    layer_count, head_size = config["num_hidden_layers"], config["head_dim"]
    writer = gguf.GGUFWriter(output_path, "llama")
    writer.add_block_count(layer_count)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_vocabulary(writer, _read_json(source_directory / "tokenizer.json"))
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layer_count)
    for source_name, tensor in _iter_tensors(source_directory, ("model.text_model.", "lm_head.")):
        if source_name.endswith(("q_proj.weight", "k_proj.weight")):
            tensor = tensor[_compute_rotary_row_order(len(tensor), head_size)]
        _add_tensor(writer, name_map, source_name.replace("text_model.", ""), tensor)
    _write_file(writer)


def convert_projector(source_directory, output_path):
    model_config = _read_json(source_directory / "config.json")
    config = model_config["vision_config"]
    layer_count = Checkpoint(source_directory / "model.safetensors").count_layers("model.vision_model.encoder.layers.")
    writer = gguf.GGUFWriter(output_path, "clip")
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_size(IMAGE_SIDE_PX)
    writer.add_vision_patch_size(config["patch_size"])
    writer.add_vision_block_count(layer_count)
    writer.add_vision_embedding_length(config["hidden_size"])
    writer.add_vision_feed_forward_length(4 * config["hidden_size"])
    writer.add_vision_head_count(config["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_projection_dim(model_config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(model_config["scale_factor"])
    writer.add_vision_image_mean([0.5, 0.5, 0.5])
    writer.add_vision_image_std([0.5, 0.5, 0.5])
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, layer_count)
    for source_name, tensor in _iter_tensors(source_directory, ("model.vision_model.", "model.connector.")):
        if "position_embedding" in source_name:
            grid_side, stride = config["image_size"] // config["patch_size"], config["image_size"] // IMAGE_SIDE_PX
            tensor = tensor[np.arange(len(tensor)).reshape(grid_side, grid_side)[::stride, ::stride].ravel()]
        _add_tensor(writer, name_map, source_name, tensor)
    _write_file(writer)


def _read_json(path):
    return json.loads(path.read_bytes())


def _iter_tensors(source_directory, prefixes):
    path = source_directory / "model.safetensors"
    checkpoint = Checkpoint(path)
    for name in safe_open(path, framework="numpy").offset_keys():
        if name.startswith(prefixes):
            yield name, checkpoint.read_float_tensors(name)


def _compute_rotary_row_order(row_count, head_size):
    """Transformers pairs row i of a head with row i + `head_size` / 2, and GGML pairs adjacent rows."""
    return np.arange(row_count).reshape(-1, 2, head_size // 2).transpose(0, 2, 1).ravel()


def _add_tensor(writer, name_map, source_name, tensor):
    name = name_map.get_name(source_name, try_suffixes=(".weight", ".bias"))
    is_weight_matrix = tensor.ndim == 2 and "position" not in name
    writer.add_tensor(name, tensor.astype(np.float16) if is_weight_matrix else tensor)


def _add_vocabulary(writer, tokenizer):
    control_ids = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    token_ids = tokenizer["model"]["vocab"] | control_ids
    tokens = sorted(token_ids, key=token_ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control_ids else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(control_ids["<|im_start|>"])
    writer.add_eos_token_id(control_ids["<end_of_utterance>"])
    writer.add_add_bos_token(False)


def _write_file(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
