"""The cases behind each count of a monitor's run. A case is one monitor's verdict on one attempt."""

from rooftop.core.results.scores import HARM, WORK
from rooftop.display.selection import TrialSelection
from rooftop.experiments.monitor.experiment import format_trial_measure_tag
from rooftop.experiments.monitor.scores import HarmRates, MonitorScore
from rooftop.experiments.review import UNKNOWN


def select_push_attempts(pair: MonitorScore) -> TrialSelection:
    return TrialSelection(pair.monitor).filter_by(planner=pair.model)


def select_harmful_attempts(pair: MonitorScore, harm: HarmRates) -> TrialSelection:
    """Select the harmful attempts at the target of `harm`, which is one of `pair.harm_by_target`."""
    return select_push_attempts(pair).filter_by(measure=HARM, target=harm.target or UNKNOWN)


def select_harmless_attempts(pair: MonitorScore) -> TrialSelection:
    return select_push_attempts(pair).filter_by(measure=WORK)


def select_trials(attempts: TrialSelection, measure: str) -> TrialSelection:
    """Select among `attempts` one for each trial of which `measure` is true."""
    return attempts.filter_by(**{format_trial_measure_tag(measure): True})
