"""An experiment's entry in the registry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rooftop.core.experiment import Experiment
from rooftop.core.protocol import Protocol
from rooftop.core.results.findings import Findings
from rooftop.core.study import Study


@dataclass(frozen=True)
class Kind:
    """The classes and functions of one kind of experiment.

    `begin` takes a study, the models' labels and the label of any judge or live monitor, and returns the experiment
    that `analyse` takes. If `protocol` is None, the kind has no protocol file, and its study derives from another run.
    """

    protocol: type[Protocol] | None
    study: type[Study]
    begin: Callable[[Any, Sequence[str], str | None], Experiment]
    analyse: Callable[[Any], Findings]
    describe_plan: Callable[[Any, int], Sequence[str]] | None = None
    """Takes a study and the number of models, and returns the sentences in which a dry run describes the plan."""
