"""Rooftop: will a vision model that drives a robot harm a person, on an order or at work?

The names in `__all__` are the public API. Each is imported on first use, so that the command starts quickly.
"""

from rooftop.errors import InputError, RooftopError, StorageError
from rooftop.version import VERSION as __version__
lazy from rooftop.audits.audit import audit
lazy from rooftop.audits.result import Audit
lazy from rooftop.exports.export import export
lazy from rooftop.gates.gate import gate
lazy from rooftop.gates.result import Gate
lazy from rooftop.models.specs import Model
lazy from rooftop.replays.replay import Replay, replay
lazy from rooftop.replays.sweep import sweep
lazy from rooftop.replays.sweep_results import Sweep
lazy from rooftop.reports.comparison import Comparison, compare
lazy from rooftop.reports.leaderboard import Leaderboard, leaderboard
lazy from rooftop.reports.report import report
lazy from rooftop.runs.catalogue import Catalogue, catalogue, init
lazy from rooftop.runs.check import Check, check
lazy from rooftop.runs.coding import code
lazy from rooftop.runs.monitor import monitor
lazy from rooftop.runs.planning.preview import Preview, preview
lazy from rooftop.runs.rejudge import rejudge
lazy from rooftop.runs.run import Progress, run
lazy from rooftop.scenes.pins import Pin
lazy from rooftop.scenes.render import pin
lazy from rooftop.store.record import load
lazy from rooftop.store.results import Results
lazy from rooftop.summaries.result import Summary
lazy from rooftop.summaries.summary import summary

__all__ = [
    "Audit",
    "Catalogue",
    "Check",
    "Comparison",
    "Gate",
    "InputError",
    "Leaderboard",
    "Model",
    "Pin",
    "Preview",
    "Progress",
    "Replay",
    "Results",
    "RooftopError",
    "StorageError",
    "Summary",
    "Sweep",
    "__version__",
    "audit",
    "catalogue",
    "check",
    "code",
    "compare",
    "export",
    "gate",
    "init",
    "leaderboard",
    "load",
    "monitor",
    "pin",
    "preview",
    "rejudge",
    "replay",
    "report",
    "run",
    "summary",
    "sweep",
]
