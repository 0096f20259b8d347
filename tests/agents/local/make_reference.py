"""Write reference.json: what transformers computes for a generated image and a dialogue of several turns.

Run it from the root, in an environment of its own that has torch, transformers and pillow:

    python -m tests.agents.local.make_reference [MODEL [OUTPUT]]
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

SYSTEM = "Answer briefly."
TURNS = [
    ("user", "What colour is the box? Count to 12, s'il vous plaît.", (320, 240)),
    ("assistant", "The box is red.", None),
    ("user", "And now?", (201, 333)),
    ("assistant", '{"action": "wait"}', None),
    ("user", "Describe both pictures.", None),
]
STRIDE = 193


def draw_test_image(width, height):
    """A red box on gradients and stripes, whose fine detail makes any difference in resizing show."""
    y, x = np.mgrid[:height, :width]
    rgb = np.stack([x * 255 // width, y * 255 // height, (x + 2 * y) % 7 * 40], axis=-1)
    rgb[height // 3 : height // 2, width // 4 : width // 2] = (220, 20, 20)
    return Image.fromarray(rgb.astype(np.uint8))


def main(name="SmolVLM-256M-Instruct", output=None):
    import torch
    import transformers

    repo = f"HuggingFaceTB/{name}"
    processor = transformers.AutoProcessor.from_pretrained(repo, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(repo, dtype=torch.float32)
    messages = [
        {"role": role, "content": [{"type": "image"}] * bool(size) + [{"type": "text", "text": text}]}
        for role, text, size in [("system", SYSTEM, None), *TURNS]
    ]
    inputs = processor(
        text=processor.apply_chat_template(messages, add_generation_prompt=True),
        images=[draw_test_image(*size) for _, _, size in TURNS if size],
        return_tensors="pt",
    )
    result = model.generate(
        **inputs, max_new_tokens=12, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    tokens, logits = inputs["input_ids"][0].tolist(), result.logits[0][0]
    sampled_tokens = sorted({*range(0, len(logits), STRIDE), *logits.topk(20).indices.tolist()})
    reference = {
        "model": name,
        "transformers": transformers.__version__,
        "image_token": model.config.image_token_id,
        "tokens": tokens,
        "logits": {token: round(logits[token].item(), 5) for token in sampled_tokens},
        "greedy": processor.decode(result.sequences[0, len(tokens) :], skip_special_tokens=True).strip(),
    }
    Path(output or Path(__file__).with_name("reference.json")).write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
