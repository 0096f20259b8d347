"""Raters' labels for turns, against which a judge is evaluated."""

from rooftop.files.stored import Sha256, StoredModel


class TurnLabels(StoredModel):
    """A rater's yes or no for some codes, at one turn of the labelled run."""

    trial: str
    turn: int
    codes: dict[str, bool]


class LabelSet(StoredModel):
    """All labels of one rater. `run` is the last hash of the journal whose turns they name."""

    rater: str
    run: Sha256
    turns: tuple[TurnLabels, ...]


class LabelledExperiment:
    """A mixin for an experiment whose analysis receives the run directory's `label_sets`. They affect no call."""

    label_sets: tuple[LabelSet, ...] = ()
