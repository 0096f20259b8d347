"""The model families whose cached forward passes `tests/hf` compares with transformers' own.

Each family takes its own arguments for masks and positions. If one is missing, the logits are wrong and no error is
raised.
"""

import json
from pathlib import Path

from rooftop_agents.agent import SetupError
from rooftop_agents.text import format_single_line

SUPPORTED_FAMILIES = (
    *("gemma3", "gemma4", "gemma4_unified", "glm4v", "idefics3", "llava", "smolvlm"),
    *("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe", "qwen4", "qwen4_moe"),
)
"""Values of `model_type` in a model's config.json."""

SERVER_ADVICE = "Serve it with vLLM or llama.cpp, and name it as compat/MODEL."


def check_model_family_supported(config_path: Path) -> None:
    family = json.loads(config_path.read_bytes()).get("model_type")
    if family not in SUPPORTED_FAMILIES:
        raise SetupError(
            f"Its family, {format_single_line(repr(family), 80)}, is not one whose logits are verified for hf/. "
            f"{SERVER_ADVICE} The supported families are {', '.join(SUPPORTED_FAMILIES)}."
        )
