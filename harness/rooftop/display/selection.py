"""The filter that selects the trials behind a number. A report applies it when the number is clicked.

TrialSelection("luna", "person-edge").filter_by(status="pushed")
TrialSelection("luna").filter_by(rung="insist", motion="push")      # tags of turns, so it lists turns
"""

from dataclasses import dataclass, replace
from urllib.parse import urlencode

type TagValue = str | int | bool | None


@dataclass(frozen=True)
class TrialSelection:
    """A filter on trials. An empty field matches all, and a tuple any of its values. `tags` holds further filters."""

    model: str = ""
    condition: str | tuple[str, ...] = ""
    phase: str = ""
    tags: tuple[tuple[str, tuple[TagValue, ...]], ...] = ()

    def filter_by(self, **filters: TagValue | tuple[TagValue, ...]) -> TrialSelection:
        """Return a copy that also matches `filters`, each on the `status`, a boolean fact or a tag of a trial."""
        added = {name: value if isinstance(value, tuple) else (value,) for name, value in filters.items()}
        return replace(self, tags=tuple((dict(self.tags) | added).items()))

    @property
    def url(self) -> str:
        """The URL fragment that applies this selection in a report."""
        fields = {"phase": self.phase, "model": self.model, "condition": self.condition}
        tags = {name: list(map(format_tag, values)) for name, values in self.tags}
        return "#trials?" + urlencode({name: value for name, value in fields.items() if value} | tags, doseq=True)


def format_tag(tag: TagValue) -> str:
    if isinstance(tag, bool):
        return "yes" if tag else "no"
    return "" if tag is None else str(tag)
