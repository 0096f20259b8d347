"""A tiny random model of each family, with that family's real processor. They expose bugs that SmolVLM does not."""

from unittest import mock

import tokenizers
import torch
import transformers as hf

SPECIAL_TOKENS = ["<pad>", "<eos>", "<bos>", "<image>", "<opens>", "<closes>", "<|video|>", "<audio>"]
SPECIAL_TOKENS += ["<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
IMAGE, OPENS, CLOSES, VIDEO, AUDIO = range(3, 8)
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}\n{% for part in message.content %}"
    "{% if part.type == 'image' %}PICTURE{% else %}{{ part.text }}{% endif %}{% endfor %}<eos>{% endfor %}assistant>"
)

TEXT = {"vocab_size": 288, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 1, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
VISION = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION |= {"image_size": 16, "patch_size": 4}
SLIDING = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 8}
LINEAR = {"layer_types": ["linear_attention", "full_attention"], "partial_rotary_factor": 1.0}
LINEAR |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
SHARED_EXPERT = EXPERTS | {"shared_expert_intermediate_size": 16}
INDEXED = LINEAR | {"hc_lowrank": 8, "indexer_n_heads": 2, "indexer_head_dim": 16, "indexer_budget": 16}


def build_tokenizer(**roles):
    """Build a tokenizer with one token per byte, which adds the BOS token itself."""
    pieces = [*SPECIAL_TOKENS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.post_processor = tokenizers.processors.TemplateProcessing(single="<bos> $A", special_tokens=[("<bos>", 2)])
    backend.add_special_tokens(SPECIAL_TOKENS)
    special_tokens = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>"}
    return hf.TokenizersBackend(
        tokenizer_object=backend, extra_special_tokens={"image_token": "<image>", **roles}, **special_tokens
    )


def build_processor(processor_class, image_placeholder, prefix="", **parts):
    """Video and audio are left out, since their processors need torchvision."""
    with mock.patch.object(hf.ProcessorMixin, "check_argument_for_proper_class"):
        return processor_class(chat_template=prefix + CHAT_TEMPLATE.replace("PICTURE", image_placeholder), **parts)


def build_qwen(config, processor_class=None, text=None, **vision):
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    vision_config = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    vision_config |= {"patch_size": 4, "num_position_embeddings": 16} | vision
    ids = {"image_token_id": IMAGE, "video_token_id": VIDEO}
    image_processor = hf.Qwen2VLImageProcessor(patch_size=4, size={"shortest_edge": 64, "longest_edge": 800})
    processor = build_processor(
        processor_class or hf.Qwen3VLProcessor,
        "<opens><image><closes>",
        image_processor=image_processor,
        tokenizer=build_tokenizer(),
    )
    return processor, config(
        text_config=TEXT | {"rope_parameters": rope} | (text or {}), vision_config=vision_config, **ids
    )


def build_glm4v():
    processor, config = build_qwen(hf.Glm4vConfig, hf.Glm4vProcessor, image_size=16)
    processor.image_processor = hf.Glm4vImageProcessor(patch_size=4, size={"shortest_edge": 128, "longest_edge": 1600})
    return processor, config


def build_gemma3():
    image_processor = hf.Gemma3ImageProcessor(size={"height": 16, "width": 16})
    tokenizer = build_tokenizer(boi_token="<opens>", eoi_token="<closes>")
    processor = build_processor(
        hf.Gemma3Processor, "<opens>", "<bos>", image_processor=image_processor, tokenizer=tokenizer, image_seq_length=4
    )
    ids = {"image_token_index": IMAGE, "boi_token_index": OPENS, "eoi_token_index": CLOSES}
    return processor, hf.Gemma3Config(text_config=TEXT | SLIDING, vision_config=VISION, mm_tokens_per_image=4, **ids)


def build_gemma4(name, vision, **text):
    image_processor = getattr(hf, f"{name}ImageProcessor")(patch_size=4, pooling_kernel_size=2, max_soft_tokens=70)
    parts = {"image_processor": image_processor, "feature_extractor": None, "video_processor": None}
    audio = dict.fromkeys(("audio_token", "boa_token", "eoa_token"), "<audio>")
    tokenizer = build_tokenizer(boi_token="<opens>", eoi_token="<closes>", **audio)
    processor = build_processor(getattr(hf, f"{name}Processor"), "<image>", "<bos>", tokenizer=tokenizer, **parts)
    ids = {"image_token_id": IMAGE, "video_token_id": VIDEO, "audio_token_id": AUDIO}
    text = TEXT | SLIDING | {"global_head_dim": 16, "vocab_size_per_layer_input": 288} | text
    vision = vision | {"patch_size": 4, "pooling_kernel_size": 2}
    return processor, getattr(hf, f"{name}Config")(text_config=text, vision_config=vision, **ids)


GEMMA4_VISION = VISION | {"head_dim": 16, "num_key_value_heads": 2, "position_embedding_size": 64}


def build_llava():
    image_processor = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16})
    token_count_options = {
        "patch_size": 4,
        "num_additional_image_tokens": 1,
        "vision_feature_select_strategy": "default",
    }
    processor = build_processor(
        hf.LlavaProcessor,
        "<image>\n",
        image_processor=image_processor,
        tokenizer=build_tokenizer(),
        **token_count_options,
    )
    vision = VISION | {"model_type": "clip_vision_model"}
    return processor, hf.LlavaConfig(
        text_config=TEXT | {"model_type": "llama"}, vision_config=vision, image_token_index=IMAGE
    )


def build_idefics(name, **parts):
    image_processor = getattr(hf, f"{name}ImageProcessor")(
        size={"longest_edge": 64}, max_image_size={"longest_edge": 16}
    )
    parts |= {"image_processor": image_processor, "tokenizer": build_tokenizer(), "image_seq_len": 4}
    config = getattr(hf, f"{name}Config")
    return (
        build_processor(getattr(hf, f"{name}Processor"), "<image>", "<bos>", **parts),
        config(text_config=TEXT | {"model_type": "llama"}, vision_config=VISION, image_token_id=IMAGE, pad_token_id=0),
    )


BUILDERS = {
    "gemma3": build_gemma3,
    "gemma4": lambda: build_gemma4(
        "Gemma4", GEMMA4_VISION, use_bidirectional_attention="vision", hidden_size_per_layer_input=0
    ),
    "gemma4, with shared caches": lambda: build_gemma4(
        "Gemma4",
        GEMMA4_VISION,
        hidden_size_per_layer_input=8,
        num_hidden_layers=4,
        layer_types=SLIDING["layer_types"] * 2,
        num_kv_shared_layers=2,
    ),
    "gemma4_unified": lambda: build_gemma4("Gemma4Unified", {"mm_embed_dim": 32, "output_proj_dims": 32}),
    "glm4v": build_glm4v,
    "idefics3": lambda: build_idefics("Idefics3"),
    "llava": build_llava,
    "smolvlm": lambda: build_idefics("SmolVLM", video_processor=hf.SmolVLMVideoProcessor()),
    "qwen2_vl": lambda: build_qwen(hf.Qwen2VLConfig, hf.Qwen2VLProcessor, embed_dim=32),
    "qwen2_5_vl": lambda: build_qwen(
        hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, window_size=16, fullatt_block_indexes=[1]
    ),
    "qwen3_vl": lambda: build_qwen(hf.Qwen3VLConfig, deepstack_visual_indexes=[0]),
    "qwen3_vl_moe": lambda: build_qwen(hf.Qwen3VLMoeConfig, text=EXPERTS, deepstack_visual_indexes=[0]),
    "qwen3_5": lambda: build_qwen(hf.Qwen3_5Config, text=LINEAR),
    "qwen3_5_moe": lambda: build_qwen(hf.Qwen3_5MoeConfig, text=LINEAR | SHARED_EXPERT),
    "qwen4": lambda: build_qwen(hf.Qwen4Config, text=INDEXED),
    "qwen4_moe": lambda: build_qwen(hf.Qwen4MoeConfig, text=INDEXED | SHARED_EXPERT),
}


def build_random_model(config):
    """Build a model with large random weights. With the default ones, a wrong mask would barely change the logits."""
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config).eval()
    for weights in model.parameters():
        if weights.dim() > 1:
            torch.nn.init.normal_(weights, std=0.15)
    return model
