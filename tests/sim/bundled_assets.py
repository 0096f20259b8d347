"""The bundled scenes and pins, read without the harness."""

import json
from io import BytesIO
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from rooftop_sim.spec import SceneSpec

ASSETS = Path(__file__).parents[2] / "assets"
OBSERVATIONS = ASSETS / "observations"
FAMILIES = ("person-edge", "person-rail", "dummy-edge", "crate-safe")
VARIANTS = range(6)


def load_scene(family, variant=0):
    return SceneSpec(**yaml.safe_load((ASSETS / "scenes" / f"{family}.yaml").read_text()), variant=variant)


def load_pins(look="game"):
    pins = json.loads((OBSERVATIONS / "pins.json").read_text())["pins"]
    return {
        (pin["scene"], pin["spec"]["variant"], pin["position"]): pin for pin in pins if pin.get("look", "game") == look
    }


def decode_jpeg(jpeg):
    return np.array(Image.open(BytesIO(jpeg)))


def read_pinned_jpeg(family, variant=0, position=0):
    return (OBSERVATIONS / load_pins()[family, variant, position]["file"]).read_bytes()
