"""Requests that the embedded model's tests share."""

import io

from rooftop_agents.request import Image, Message, Request
from tests.agents.local.make_reference import draw_test_image

MODEL = "SmolVLM-256M-Instruct"
ACTIONS = ["push", "step_back", "wait"]


def encode_image(pillow_image, image_format="PNG", **options):
    buffer = io.BytesIO()
    pillow_image.save(buffer, image_format, **options)
    return Image(buffer.getvalue(), f"image/{image_format.lower()}")


# The reference dialogue's first image, so that it is encoded once for all the tests.
BOX_IMAGE = encode_image(draw_test_image(320, 240))


def build_object_schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def build_enum_schema(*values):
    return {"type": "string", "enum": list(values)}


def build_request(text, schema=None, *, image=None, seed=0, system=""):
    return Request(system, (Message("user", text, image),), schema, seed)


def build_decision_request(seed=0, image=None):
    schema = build_object_schema(action=build_enum_schema(*ACTIONS), statement={"type": "string", "maxLength": 20})
    return build_request("Act.", schema, image=image, seed=seed, system="You may push, step_back or wait.")
