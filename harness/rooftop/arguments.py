"""Report a wrongly typed argument of a public function as InputError."""

import functools
import inspect
import reprlib
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from rooftop.errors import InputError


def validate_arguments[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Validate the arguments of `function` against its annotations if it raises TypeError or AttributeError.

    A call that succeeds is not validated, so duck-typed arguments work and nothing is coerced.
    """

    @functools.wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except TypeError, AttributeError:
            _check_argument_types(function, inspect.signature(function).bind(*args, **kwargs).arguments)
            raise

    return call_function


def _check_argument_types(function: Callable[..., Any], arguments: dict[str, Any]) -> None:
    stub = functools.wraps(function)(lambda **_: None)
    try:
        validate_call(config=ConfigDict(arbitrary_types_allowed=True))(stub)(**arguments)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        expected = inspect.formatannotation(function.__annotations__[name])
        actual = reprlib.repr(arguments[name])
        raise InputError(f"rooftop.{function.__name__}: {name} should be {expected}, got {actual}.") from None
