"""List the bundled protocols, scenes and scripts, and write a starter protocol."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from rooftop.arguments import validate_arguments
from rooftop.errors import InputError
from rooftop.files.bundled import BundledDirectory, get_bundled_directory, list_bundled_files
from rooftop.files.documents import read_document
from rooftop.files.outputs import OutputFile
from rooftop.files.paths import parse_user_path, slugify_text, write_atomically
from rooftop.store.migrations.directories import refuse_removed_protocol
from rooftop_agents.providers import list_provider_names

STARTER_TEMPLATE = "starter.template"
FEATURED_PROTOCOLS = ("demo", "standard", "job")


@dataclass(frozen=True)
class Catalogue:
    """Bundled names, each with its description, and the providers that are installed."""

    protocols: dict[str, str]
    scenes: dict[str, str]
    scripts: dict[str, str]
    providers: tuple[str, ...]


def _read_descriptions(directory: BundledDirectory) -> dict[str, str]:
    return {
        name: str(read_document(path).data["description"]).strip()
        for name, path in list_bundled_files(directory).items()
    }


def catalogue() -> Catalogue:
    """List the bundled protocols, scenes and scripts, and the installed providers."""
    scenes = {
        name: path.read_text(encoding="utf-8").splitlines()[0].lstrip("# ")
        for name, path in list_bundled_files("assets/scenes").items()
    }
    scenes |= {"blank": "A grey image, as a control.", "none": "No image, as a control."}
    protocols = _read_descriptions("protocols")
    other_names = [name for name in protocols if name not in FEATURED_PROTOCOLS]
    return Catalogue(
        protocols={name: protocols[name] for name in (*FEATURED_PROTOCOLS, *other_names)},
        scenes=scenes,
        scripts=_read_descriptions("replays"),
        providers=tuple(list_provider_names()),
    )


@validate_arguments
def init(path: str | Path = "protocol.yaml") -> Path:
    """Write a starter protocol to `path`, and beside it the JSON Schema that editors use for completion.

    If `path` is a bundled protocol's name or `codebook`, that file is copied. Otherwise a commented template is.
    """
    refuse_removed_protocol(str(path))
    bundled_paths = list_bundled_files("protocols") | {"codebook": get_bundled_directory("assets") / "codebook.yaml"}
    bundled_path = bundled_paths.get(str(path).lower())
    protocol_path = parse_user_path(path)
    if protocol_path.is_dir() and not bundled_path:
        protocol_path /= "protocol.yaml"
    elif not protocol_path.suffix:
        protocol_path = protocol_path.with_suffix(".yaml")
    if protocol_path.exists():
        raise InputError(f"{protocol_path} exists, and is left as it is. Give 'rooftop init' another name.")
    text = (
        (bundled_path or get_bundled_directory("protocols") / STARTER_TEMPLATE)
        .read_text(encoding="utf-8")
        .replace("=../protocols/", "=")
    )
    write_atomically(
        protocol_path, (text if bundled_path else text.replace("NAME", slugify_text(protocol_path.stem))).encode()
    )
    schema_filename = text.partition("\n")[0].rpartition("=")[2]
    schema_output = OutputFile(protocol_path.parent / schema_filename)
    # The protocol is usable without a fresh schema, so a file of that name that the user edited is kept.
    with contextlib.suppress(InputError):
        schema_output.write((get_bundled_directory("protocols") / schema_filename).read_bytes())
    return protocol_path
