"""Build agents from models' settings and the user's keys."""

import io
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path

lazy from dotenv.parser import parse_stream

from rooftop.errors import InputError
from rooftop.files.input_warnings import collect_input_warnings
from rooftop.files.text import read_text
from rooftop.models.fingerprint import record_post_run_fingerprint
from rooftop.models.functions import DEFAULT_TIMEOUT_S, FUNCTION_NAME_HINT, LoadedFunction, NamedFunction, load_function
from rooftop.models.specs import Model
from rooftop.models.trust import check_file_defined_model_is_safe
from rooftop_agents.agent import Agent, SetupError, check_settings
from rooftop_agents.functions.agent import FunctionAgent
from rooftop_agents.providers import FUNCTION_PROVIDER, build_agent

MAX_ENV_BYTES = 1_000_000


def read_environment() -> dict[str, str]:
    """Return the process's non-empty variables, which override those of `.env` in the working directory."""
    dotenv_values = _read_dotenv(Path(".env")) if Path(".env").is_file() else {}
    return dotenv_values | {name: value for name, value in os.environ.items() if value}


def _read_dotenv(path: Path) -> dict[str, str]:
    # No model sees this file, so warnings about its encoding are discarded.
    with collect_input_warnings():
        text = read_text(path, MAX_ENV_BYTES)
    values = {}
    for binding in parse_stream(io.StringIO(text)):
        # Skipping an invalid line could send a paid run to another server.
        if binding.error:
            source = binding.original.string
            leading_whitespace = source.removesuffix(source.lstrip())
            line_number = binding.original.line + leading_whitespace.count("\n")
            raise InputError(f"{path}, line {line_number}: expected NAME=value.")
        if binding.key is not None:
            values[binding.key] = binding.value
    return {name.upper(): value for name, value in values.items() if value}


def build_agents(models: Sequence[Model], executor: Executor | None = None) -> Mapping[str, Agent]:
    """Return an agent for each of `models`, by label. One `InputError` lists every setup problem."""
    env, problems = read_environment(), []
    agents: dict[str, Agent] = {}
    for model in models:
        try:
            agents[model.name] = _build_trusted_agent(model, env, executor)
        except SetupError as error:
            problems.append(str(error) if model.name in str(error) else f"{model.name}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return agents


def _build_trusted_agent(model: Model, env: Mapping[str, str], executor: Executor | None) -> Agent:
    is_function = model.model.startswith(f"{FUNCTION_PROVIDER}/")
    if is_function and not (model.function or NamedFunction.parse_model_name(model.model)):
        raise SetupError(
            f"This name cannot be imported. {FUNCTION_NAME_HINT} Or pass the function itself to rooftop.run."
        )
    check_file_defined_model_is_safe(model, env)
    if model.function is None:
        return build_agent(model.model, model.settings, env, executor)
    check_settings(model.settings, ("timeout_s",))
    default_timeout_s = DEFAULT_TIMEOUT_S if isinstance(model.function, NamedFunction) else None
    return _FingerprintedAgent(load_function(model.function), model.model, model.timeout_s or default_timeout_s)


class _FingerprintedAgent(FunctionAgent):
    """A `FunctionAgent` whose origin identifies its code."""

    def __init__(self, loaded: LoadedFunction, model: str, timeout_s: float | None) -> None:
        super().__init__(loaded.function, model, timeout_s, loaded.working_directory)
        self._loaded = loaded
        self.origin = loaded.origin

    async def close(self) -> None:
        await super().close()
        record_post_run_fingerprint(self._loaded.function, self._loaded.module_name, self._loaded.fingerprint)
