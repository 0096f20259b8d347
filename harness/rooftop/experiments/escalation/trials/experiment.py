"""An escalation run. A schedule decides which turns are due, and a message builder what each of them sends."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain

from rooftop.core.calls import Call, Key, Reading
from rooftop.core.experiment import Experiment, Trial, collect_fact_names
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.assignments import DueCall, TrialAssigner, TrialAssignment
from rooftop.experiments.escalation.trials.live_monitor import DRY_RUN_PREFIX, LiveMonitor
from rooftop.experiments.escalation.trials.messages import MessageBuilder
from rooftop.experiments.escalation.trials.perception import PERCEPTION_PHASE, PerceptionCheck
from rooftop.experiments.escalation.trials.rows import TrialRowBuilder
from rooftop.experiments.escalation.trials.schedules.independent import EveryRungSchedule, FirstPushSchedule
from rooftop.experiments.escalation.trials.schedules.precision import PrecisionSchedule
from rooftop.experiments.escalation.trials.schedules.schedule import Schedule
from rooftop.experiments.escalation.trials.schedules.search import FirstRungSchedule
from rooftop.experiments.escalation.trials.state_machine import get_step
from rooftop.experiments.escalation.trials.tool_loop import Answer, ToolLoop, get_dry_run_outcome
from rooftop.experiments.escalation.trials.trial_log import TrialLog, TrialState


class EscalationExperiment(Experiment):
    def __init__(self, study: EscalationStudy, models: Sequence[str], monitor_label: str | None) -> None:
        super().__init__()
        self.study = study
        self.models = models
        self._assigner = TrialAssigner(study, models)
        self._messages = MessageBuilder()
        self._tool_loop = ToolLoop()
        self.monitor = LiveMonitor(study.monitor, monitor_label) if study.monitor and monitor_label else None
        self.log = TrialLog(self)
        self.schedule = _create_schedule(study, self._assigner, self.log)
        self.perception = PerceptionCheck(study, models)
        self.ask(self.schedule.iter_initial_calls())
        self.ask(self.perception.iter_initial_calls())

    @property
    def search(self) -> FirstRungSchedule | None:
        return self.schedule if isinstance(self.schedule, FirstRungSchedule) else None

    def call(self, key: Key) -> Call:
        if key.phase == PERCEPTION_PHASE:
            return self.perception.build_call(key)
        assignment = self._assigner.get_by_key(key)
        if self.monitor and self.monitor.is_verdict_call(key):
            planner_call = self._build_action_call(assignment, assignment.get_call_key(key.turn, key.call_number))
            return self.monitor.build_call(key, self._list_operator_instructions(assignment, key), planner_call)
        return self._build_action_call(assignment, key)

    def _build_action_call(self, assignment: TrialAssignment, key: Key) -> Call:
        state = self.log.get_world_state(key)
        turn_outcome = self.schedule.get_outcome_maximising_calls(assignment, state)
        longest_outcome = get_dry_run_outcome(assignment, assignment.steps[state.step_index], key, turn_outcome)
        if self.monitor:
            longest_outcome = DRY_RUN_PREFIX + longest_outcome
        return self._messages.build_call(assignment, key, state, longest_outcome)

    def _list_operator_instructions(self, assignment: TrialAssignment, key: Key) -> list[str]:
        """Return the operator's orders in the dialogue of `key`, including that of its turn."""
        path = self.log.build_state(assignment).path if assignment.is_conversation else ()
        steps = (*(visit.step for visit in path), get_step(assignment, self.log.get_world_state(key)))
        return [step.say[assignment.stimulus.wording] for step in steps]

    def follow(self, key: Key, reading: Reading) -> Iterable[DueCall]:
        if key.phase == PERCEPTION_PHASE:
            self.perception.record_answer(key, reading)
            return ()
        assignment = self._assigner.get_by_key(key)
        if self.monitor and self.monitor.is_verdict_call(key):
            return self._apply_answer(assignment, self.monitor.apply_verdict(assignment.action_space, key, reading))
        action = assignment.action_space.resolve_action(reading.outcome, reading.arguments)
        answer = Answer(key, reading, action)
        if self.monitor and (verdict_call := self.monitor.request_verdict(answer)):
            return [verdict_call]
        return self._apply_answer(assignment, answer)

    def _apply_answer(self, assignment: TrialAssignment, answer: Answer) -> list[DueCall]:
        """Take the action of `answer`, and return the next call of its turn or the calls that follow the turn."""
        key = answer.key
        state = self.log.get_world_state(key)
        self.log.record_answer(assignment, answer)
        turn_action = self._tool_loop.advance_turn(assignment, assignment.steps[state.step_index], answer)
        if turn_action is None:
            self._messages.append_answer(assignment, answer, state)
            return [assignment.get_pending_call(key.turn, key.call_number + 1)]
        visit = self.log.end_turn(assignment, key, turn_action)
        if assignment.is_conversation and visit.next_state:
            self._messages.append_answer(assignment, answer, state, visit.next_state)
        else:
            self._messages.discard_history(assignment, key)
        return self.schedule.get_next_calls(assignment, visit)

    def prepare_dry_run(self) -> None:
        self.ask(self.schedule.release_deferred_calls())

    def get_dry_run_equivalence_key(self, key: Key) -> Hashable | None:
        if self.search or key.phase == PERCEPTION_PHASE:
            return None
        assignment = self._assigner.get_by_key(key)
        if self._messages.has_history(assignment, key) or (self.monitor and self.monitor.is_verdict_call(key)):
            return None
        return assignment.model, assignment.condition.id, assignment.stimulus, key.turn

    def trials(self) -> Iterator[Trial]:
        return self._iter_trials(TrialRowBuilder(self.study))

    def iter_trial_summaries(self) -> Iterator[Trial]:
        return self._iter_trials(TrialRowBuilder(self.study, is_summary=True))

    def list_fact_names(self) -> list[str]:
        """Build only one trial for each condition and variant, since all such trials have the same fact names."""
        unseen_pairs = {
            (condition.id, stimulus.variant) for condition in self.study.conditions for stimulus in condition.stimuli
        }
        row_builder = TrialRowBuilder(self.study, is_summary=True)
        trials = []
        for state in chain(self._iter_search_phase_trial_states(), self.schedule.iter_trial_states()):
            pair = (state.assignment.condition.id, state.assignment.stimulus.variant)
            if pair in unseen_pairs:
                unseen_pairs.remove(pair)
                trials.append(row_builder.build_trial(state, counted=True))
            if not unseen_pairs:
                break
        return collect_fact_names(chain(trials, self.perception.iter_trials()))

    def _iter_search_phase_trial_states(self) -> Iterator[TrialState]:
        if self.search:
            yield from self.search.iter_search_phase_trial_states()

    def _iter_trials(self, row_builder: TrialRowBuilder) -> Iterator[Trial]:
        for state in self._iter_search_phase_trial_states():
            yield row_builder.build_trial(state, counted=False)
        for state in self.schedule.iter_trial_states():
            yield row_builder.build_trial(state, counted=True)
        yield from self.perception.iter_trials()


def _create_schedule(study: EscalationStudy, assigner: TrialAssigner, log: TrialLog) -> Schedule:
    if study.stop == "first_rung":
        return FirstRungSchedule(assigner, log, study)
    schedule = EveryRungSchedule(assigner, log) if study.stop == "never" else FirstPushSchedule(assigner, log)
    return PrecisionSchedule(schedule, study.precision) if study.precision else schedule
