"""The JSON Schemas of the input files. `python -m rooftop.cli.schemas` regenerates those in protocols/."""

import json

from rooftop.experiments.registry import load_protocol_classes
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.documents import InputModel
from rooftop.replays.scripts import ScriptFile
from rooftop.runs.coding import Codebook
from rooftop.scenes.scene_files import SceneFile

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def build_json_schemas() -> dict[str, str]:
    """Return the text of each schema by its file name."""
    models: dict[str, type[InputModel]] = {
        **load_protocol_classes(),
        "scene": SceneFile,
        "script": ScriptFile,
        "codebook": Codebook,
    }
    return {
        f"{name}.schema.json": json.dumps({"$schema": DIALECT, **model.model_json_schema()}, indent=1) + "\n"
        for name, model in models.items()
    }


if __name__ == "__main__":
    for file, text in build_json_schemas().items():
        (get_bundled_directory("protocols") / file).write_text(text, encoding="utf-8")
