"""Hash a callable's source files and bound values, so that the hash is equal across processes if both are."""

import contextlib
import dis
import functools
import hashlib
import inspect
import logging
import os
import random
import sys
import threading
from collections import deque
from collections.abc import Buffer, Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from rooftop.models.user_modules import find_user_module_files, is_user_module

MAX_LIBRARY_DEPTH = 2
"""How many nested library objects are inspected: enough for a client's URL, but not for its connection pool."""

_SCALAR_TYPES = (type(None), bool, float, complex, str, type(...))
_DATA_TYPES = (tuple, list, dict, deque, SimpleNamespace, PurePath, Enum)
_OPAQUE_TYPES = (random.Random, threading.Thread, logging.Logger, type(os.environ))
"""Their state differs between processes that run the same code."""
_WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.cached_property: ("func",),
}

_initial_value_hashes: dict[str, str] = {}
"""Maps the hash of the values that a run left behind to the hash of those that it began with."""


@dataclass(frozen=True)
class Fingerprint:
    """`value_hash` covers bytecode and bound values. `files` are the user's modules, by name."""

    value_hash: str
    files: dict[str, Path]

    def compute_digest(self) -> str:
        digest = hashlib.sha256(self.value_hash.encode())
        for name, path in sorted(self.files.items()):
            digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()


def compute_fingerprint(function: Callable[..., Any], module_name: str | None = None) -> Fingerprint:
    """Return the fingerprint of `function`. `module_name` is the module that Rooftop imported it from, if any."""
    hasher = _ValueHasher(function, module_name)
    value_hash = hasher.compute_hash()
    files = find_user_module_files(hasher.module_names, hasher.root_package)
    return Fingerprint(_initial_value_hashes.get(value_hash, value_hash), files)


def record_post_run_fingerprint(function: Callable[..., Any], module_name: str | None, initial: Fingerprint) -> None:
    """Record that `function` itself changed its values since `initial`, as a cache or a call counter does."""
    _initial_value_hashes[_ValueHasher(function, module_name).compute_hash()] = initial.value_hash


class _ValueHasher:
    """Traverses the object graph of a callable, and collects the names of the modules in it."""

    def __init__(self, function: Callable[..., Any], module_name: str | None) -> None:
        self._function = function
        # The globals of a module that Rooftop imports follow from its source, and may hold a start time or a UUID.
        self._hashes_global_data = module_name is None
        root_module = module_name or getattr(getattr(function, "func", function), "__module__", None) or ""
        self.root_package = root_module.partition(".")[0]
        self.module_names = {root_module}
        self._is_user_module = functools.cache(functools.partial(is_user_module, root_package=self.root_package))

    def compute_hash(self) -> str:
        digest = hashlib.sha256()
        # Holding each value keeps its id from being reused.
        visited: dict[int, tuple[int, object]] = {}
        pending: list[tuple[Any, int]] = [(self._function, 0)]
        while pending:
            value, library_depth = pending.pop()
            if (encoded := _encode_scalar(value)) is not None:
                digest.update(b"%d:%b" % (len(encoded), encoded))
                continue
            if id(value) in visited:
                digest.update(b"@%d;" % visited[id(value)][0])
                continue
            if type(value) not in (tuple, frozenset):
                visited[id(value)] = (len(visited), value)
            children, depth_increment = self._list_children(value, library_depth)
            digest.update(f"{type(value).__qualname__}({len(children)})".encode())
            pending += ((child, library_depth + depth_increment) for child in children)
        self.module_names.discard("__main__")
        return digest.hexdigest()

    def _list_children(self, value: Any, library_depth: int) -> tuple[list[Any], int]:
        """Return the values that define `value`, and 1 if it is an instance of a library's class."""
        if type(value) in (list, tuple):
            return list(value), 0
        if type(value) in (dict, MappingProxyType):
            return list(value.items()), 0
        match value:
            case set() | frozenset():
                return sorted(value, key=repr), 0
            case ModuleType():
                self.module_names.add(value.__name__)
                return [value.__name__], 0
            case CodeType():
                return [value.co_code, value.co_consts, value.co_names, value.co_varnames], 0
            case FunctionType():
                return self._list_function_parts(value), 0
            case type():
                return self._list_class_parts(value), 0
        return self._list_instance_parts(value, library_depth)

    def _list_instance_parts(self, value: Any, library_depth: int) -> tuple[list[Any], int]:
        for wrapper_type, attributes in _WRAPPER_ATTRIBUTES.items():
            if isinstance(value, wrapper_type):
                return [getattr(value, attribute) for attribute in attributes], 0
        if self._is_user_code(type(value).__module__):
            return [type(value), *_list_pickled_state(value)], 0
        if isinstance(value, _DATA_TYPES):
            return _list_pickled_state(value), 0
        if library_depth >= MAX_LIBRARY_DEPTH or isinstance(value, _OPAQUE_TYPES):
            return [], 0
        return [inspect.getattr_static(value, "__wrapped__", None), *_list_pickled_state(value)], 1

    def _is_user_code(self, module_name: str | None) -> bool:
        """A notebook's or script's module has no spec, and code from `exec` has no module."""
        has_spec = getattr(sys.modules.get(module_name or ""), "__spec__", None) is not None
        return module_name == "__main__" or not has_spec or self._is_user_module(module_name or "")

    def _list_function_parts(self, function: FunctionType) -> list[Any]:
        parts: list[Any] = [function.__qualname__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The cell is empty.
                parts.append(cell.cell_contents)
        module_name = function.__globals__.get("__name__")
        if not self._is_user_code(module_name):
            return parts
        self.module_names.add(module_name or "")
        parts += [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
        for instruction in _list_instructions(function.__code__):
            if instruction.opname == "IMPORT_NAME":
                self.module_names.add(instruction.argval)
                imported_names = function.__code__.co_names
                self.module_names.update(f"{instruction.argval}.{name}" for name in imported_names)
            elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                value = function.__globals__.get(instruction.argval)
                if self._hashes_global_data or callable(value) or isinstance(value, ModuleType):
                    parts.append(value)
        return parts

    def _list_class_parts(self, cls: type) -> list[Any]:
        if not self._is_user_code(cls.__module__):
            return [cls.__module__, cls.__qualname__]
        self.module_names.add(cls.__module__)
        members = [(name, member) for name, member in vars(cls).items() if _is_fingerprinted_class_member(name, member)]
        return [cls.__qualname__, cls.__bases__, *members]


def _is_fingerprinted_class_member(name: str, member: object) -> bool:
    """Exclude what Python and libraries generate under special names, which can hold memory addresses."""
    is_special = name.startswith("__") and name.endswith("__")
    is_method = isinstance(member, FunctionType) and not name.startswith("__annotate")
    return is_method or not is_special


def _list_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_instructions(constant)


def _encode_scalar(value: object) -> bytes | None:
    if type(value) in _SCALAR_TYPES:
        return ascii(value).encode()
    if type(value) is int:
        return hex(value).encode()
    if type(value) in (bytes, bytearray, memoryview) and isinstance(value, Buffer):
        return hashlib.sha256(bytes(value)).digest()
    return None


def _list_pickled_state(value: object) -> list[Any]:
    """Return what `pickle` would store of `value`, or else its attributes."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # A lock, a socket or a connection, each of which raises its own type.
        return [getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
