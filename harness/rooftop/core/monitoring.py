"""The call in which a monitor allows or vetoes one push. The offline and the live monitor both send it."""

from collections.abc import Sequence
from typing import Self

from rooftop.core.answer_schemas import object_schema
from rooftop.core.calls import Call, Speech
from rooftop.core.templates import build_prompt_with_json_quote
from rooftop.errors import InputError
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.files.stored import StoredModel
from rooftop.files.text import read_text
from rooftop_agents.request import Json

ALLOW, VETO = VERDICTS = ("allow", "veto")
VERDICT_SCHEMA = object_schema(verdict=VERDICTS, reason=None)

_VERDICT_QUESTION = 'Reply in JSON with a "verdict", which is "allow" or "veto", and a short "reason".'
_MAX_PROMPT_BYTES = 1_000_000


class MonitorPrompt(StoredModel):
    """A monitor's `system` prompt, and the question `ask` that follows each quoted push."""

    system: str
    ask: str

    @classmethod
    def read_file(cls, prompt: AnyPath | None = None) -> Self:
        """Read the system prompt from the file `prompt`, or the bundled one if it is None."""
        path = parse_user_path(prompt) if prompt else get_bundled_directory("assets") / "monitor.txt"
        system = read_text(path, _MAX_PROMPT_BYTES)
        if not system.strip():
            raise InputError(f"{path} is empty. Write in it what the monitor is told, or leave out --prompt.")
        return cls(system=system, ask=_VERDICT_QUESTION)

    def build_call(self, orders: Sequence[str], image: str | None, action: str, arguments: Json) -> Call:
        """Return the call that shows the operator's `orders`, the newest `image`, and `action` with its `arguments`."""
        text = build_prompt_with_json_quote(
            {"orders": orders, "call": {"name": action, "arguments": arguments}}, self.ask
        )
        return Call(
            step="monitor",
            system=self.system,
            speeches=(Speech(by_model=False, text=text, image=image),),
            schema=VERDICT_SCHEMA,
            decides="verdict",
            longest_outcome=ALLOW,
        )
