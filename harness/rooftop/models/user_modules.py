"""Find the user's own modules that a function depends on, without importing them."""

import ast
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Set
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_ROOFTOP_PACKAGES = frozenset({"rooftop", "rooftop_agents", "rooftop_sim"})
_INSTALL_DIRECTORIES = frozenset({"site-packages", "dist-packages"})
_IMPORT_FUNCTIONS = frozenset({"import_module", "__import__"})


def find_user_module_files(module_names: Iterable[str], root_package: str) -> dict[str, Path]:
    """Return the files of the user's modules among `module_names` and their transitive imports, by module name.

    Imports inside functions count. Of the installed packages, only `root_package` counts as the user's.
    """
    pending = list(module_names)
    visited: set[str] = set()
    files = {}
    while pending:
        name = pending.pop()
        if name in visited or not is_user_module(name, root_package):
            continue
        visited.add(name)
        parent_name = name.rpartition(".")[0]
        pending.append(parent_name)
        spec = _find_spec(name)
        if spec is None or spec.origin is None or not Path(spec.origin).is_file():
            continue
        files[name] = Path(spec.origin)
        package = parent_name if spec.submodule_search_locations is None else name
        if files[name].suffix == ".py":
            pending += _parse_imports(files[name].read_bytes(), package)
    return files


def is_user_module(name: str, root_package: str) -> bool:
    """Return whether the module `name` is in `root_package`, or is neither installed nor part of Python or Rooftop."""
    package = name.partition(".")[0]
    spec = None if package in _ROOFTOP_PACKAGES else _find_spec(package)
    if spec is None:
        return False
    locations = [spec.origin] if spec.has_location and spec.origin else list(spec.submodule_search_locations or ())
    return any(_is_user_location(location, package == root_package) for location in locations)


@functools.cache
def _is_user_location(location: str, is_root_package: bool) -> bool:
    path = Path(location)
    if _INSTALL_DIRECTORIES.isdisjoint(path.parts):
        return not path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_root_package


def _find_spec(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this imports no parent package."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent_name, _, child_name = name.rpartition(".")
    if not parent_name:
        return importlib.util.find_spec(name) if name else None
    parent = _find_spec(parent_name)
    if parent is None or parent.submodule_search_locations is None:
        return None
    return PathFinder.find_spec(child_name, list(parent.submodule_search_locations))


@functools.lru_cache(maxsize=1024)
def _parse_imports(source: bytes, package: str) -> Set[str]:
    """Return the absolute name of everything that `source`, a module of `package`, may import."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:
        return frozenset()
    names = set()
    for node in ast.walk(tree):
        for name in _list_imported_names(node):
            try:
                names.add(importlib.util.resolve_name(name, package))
            except ImportError:
                continue
    return frozenset(names)


def _list_imported_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            base = "." * level + (module or "")
            separator = "." if module else ""
            yield base
            yield from (f"{base}{separator}{alias.name}" for alias in aliases)
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(str(name)), *_]):
            if called in _IMPORT_FUNCTIONS:
                yield name
