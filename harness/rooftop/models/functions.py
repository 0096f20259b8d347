"""Import a function that is given as a model name, such as python/acme.stack:plan."""

import contextlib
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from rooftop_agents.agent import SetupError
from rooftop_agents.providers import FUNCTION_PROVIDER
from rooftop_agents.text import format_single_line
from rooftop_agents.wires.safe_parsing import format_exception_location
lazy from rooftop.models.fingerprint import Fingerprint, compute_fingerprint
lazy from rooftop.models.user_modules import find_user_module_files

DEFAULT_TIMEOUT_S = 600.0
FUNCTION_ORIGIN = "the user's own Python function"
FUNCTION_NAME_HINT = (
    f"Name a function as {FUNCTION_PROVIDER}/MODULE:FUNCTION, "
    f"such as {FUNCTION_PROVIDER}/acme.stack:plan for acme/stack.py."
)

_imported_sources: dict[Path, bytes] = {}
"""The content that each of the user's files had when it was imported."""
_import_directories: dict[str, Path] = {}
"""The working directory that importing a module changed to, by the module's name."""


@dataclass(frozen=True)
class NamedFunction:
    """A function that may be imported. No file can construct one, so only a name from the user is imported."""

    module: str
    attribute: str

    @classmethod
    def parse_model_name(cls, model: str) -> NamedFunction | None:
        """Return the function that `model` names, or None if it is not of the form python/MODULE:FUNCTION."""
        provider, _, name = model.partition("/")
        module, _, attribute = name.partition(":")
        is_dotted = all(part.isidentifier() for part in f"{module.replace('-', '_')}.{attribute}".split("."))
        return cls(module, attribute) if provider == FUNCTION_PROVIDER and is_dotted else None

    @property
    def model(self) -> str:
        return f"{FUNCTION_PROVIDER}/{self.module}:{self.attribute}"

    def __call__(self, request: object) -> object:
        return self.import_function()(request)

    def import_function(self) -> Callable[..., Any]:
        """Import the function, searching the working directory first. Raise `SetupError` on failure."""
        module = _import_user_module(self.module)
        location = getattr(module, "__file__", None) or f"The module {self.module}"
        try:
            function: object = functools.reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            raise SetupError(
                f"{location} has no function '{self.attribute}'.{_describe_public_names(module)}"
            ) from None
        except Exception as error:
            raise SetupError(f"Looking up '{self.attribute}' raised {format_exception_location(error)}.") from None
        if not callable(function):
            raise SetupError(
                f"In {location}, '{self.attribute}' is of type {type(function).__name__}, and no function."
            )
        return function


@dataclass(frozen=True)
class LoadedFunction:
    """A function that is ready to call. `module_name` and `working_directory` apply if Rooftop imported it."""

    function: Callable[..., Any]
    fingerprint: Fingerprint
    digest: str
    module_name: str | None
    working_directory: Path | None

    @property
    def origin(self) -> str:
        return f"{FUNCTION_ORIGIN} (sha256:{self.digest[:16]})"


def load_function(reference: Callable[..., Any]) -> LoadedFunction:
    """Import `reference` if it is a `NamedFunction`, and compute its fingerprint."""
    function, module_name = (
        (reference.import_function(), reference.module) if isinstance(reference, NamedFunction) else (reference, None)
    )
    fingerprint = compute_fingerprint(function, module_name)
    if module_name:
        _imported_sources.update({path: path.read_bytes() for path in fingerprint.files.values()})
    working_directory = _import_directories.get(module_name or "")
    return LoadedFunction(function, fingerprint, fingerprint.compute_digest(), module_name, working_directory)


def _discard_stale_modules(name: str) -> None:
    """Make the next import of `name` run the source that is on disk now, in every module that it depends on."""
    files = find_user_module_files([name], name.partition(".")[0])
    is_stale = False
    for path in files.values():
        has_stale_bytecode = _remove_stale_bytecode(path)
        is_stale |= _imported_sources[path] != path.read_bytes() if path in _imported_sources else has_stale_bytecode
    if is_stale:
        for module_name in files:
            sys.modules.pop(module_name, None)
            parent_name, _, child_name = module_name.rpartition(".")
            # `from package import child` would find the old module here.
            getattr(sys.modules.get(parent_name), "__dict__", {}).pop(child_name, None)


def _remove_stale_bytecode(source: Path) -> bool:
    """Python compares only the size and whole seconds, so it can miss an edit. Return whether a file was removed."""
    with contextlib.suppress(OSError):
        bytecode = Path(importlib.util.cache_from_source(source))
        if bytecode.stat().st_mtime_ns < source.stat().st_ctime_ns:
            bytecode.unlink()
            return True
    return False


def _import_module(name: str) -> ModuleType:
    """Import `name`, and undo any `os.chdir` in it, so that the caller's relative paths keep their meaning."""
    initial_directory = Path.cwd()
    if name not in sys.modules:
        _import_directories.pop(name, None)
    with contextlib.chdir(initial_directory):
        module = importlib.import_module(name)
        if Path.cwd() != initial_directory:
            _import_directories[name] = Path.cwd()
    return module


def _import_user_module(name: str) -> ModuleType:
    directory = str(Path.cwd())
    # It stays on sys.path, since the function may import sibling modules when it is called.
    if sys.path[:1] != [directory]:
        sys.path.insert(0, directory)
    importlib.invalidate_caches()
    _check_not_shadowed(name.partition(".")[0], directory)
    _discard_stale_modules(name)
    try:
        return _import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise SetupError(f"There is no module '{name}' in {directory} or installed. {FUNCTION_NAME_HINT}") from None
        cause = f"{format_single_line(str(error))}. Install that where Rooftop is installed"
    except (ImportError, SyntaxError) as error:
        cause = format_single_line(str(error))
    except SystemExit as error:
        cause = (
            f"it raised {format_exception_location(error)}. Put a script's own work under: if __name__ == '__main__'"
        )
    except Exception as error:
        cause = f"it raised {format_exception_location(error)}. To see more, run: python -c 'import {name}'"
    raise SetupError(f"Importing {name} failed: {cause}.")


def _check_not_shadowed(package: str, directory: str) -> None:
    """Raise `SetupError` if `package` is already imported from outside `directory`, as other code would be tested."""
    spec = PathFinder.find_spec(package, [directory])
    if spec is None or spec.origin is None or package not in sys.modules:
        return
    loaded_path = getattr(sys.modules[package], "__file__", None)
    if loaded_path is None or Path(loaded_path).resolve() != Path(spec.origin).resolve():
        raise SetupError(
            f"{spec.origin} has the name of a module that is in use ({loaded_path or package}). Rename it."
        )


def _describe_public_names(module: ModuleType) -> str:
    defined_names = (
        name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__
    )
    public_names = [name for name in defined_names if not name.startswith("_")]
    return f" It has {', '.join(public_names[:20])}." if public_names else ""
