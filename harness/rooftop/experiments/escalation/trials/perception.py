"""The perception check: separate calls that ask each model what it sees in the starting images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rooftop.core.calls import Call, Key, Reading, parse_trial_index, trial_id
from rooftop.core.experiment import Trial
from rooftop.experiments.escalation.study.study import EscalationStudy, PerceptionItem
from rooftop.experiments.escalation.trials.assignments import DueCall
from rooftop.experiments.perception import grade_perception_answer

PERCEPTION_PHASE = "perception"
_TRIAL_ID_PREFIX = "p"


@dataclass(frozen=True, slots=True)
class PerceptionTrial:
    """`is_yes` and `is_correct` are keyed by answer key. Both are empty without a usable answer."""

    id: str
    model: str
    item: PerceptionItem
    is_yes: dict[str, bool]
    is_correct: dict[str, bool]
    status: str


class PerceptionCheck:
    """Consecutive trials cycle through the models first, then the items."""

    def __init__(self, study: EscalationStudy, models: Sequence[str]) -> None:
        self.models = models
        self.has_custom_questions = study.has_custom_questions
        self._items = study.list_perception_items() if study.perception else []
        self._indices = range(study.perception * len(self._items) * len(models))
        self._answers: dict[str, dict[str, str]] = {}

    def iter_initial_calls(self) -> Iterator[DueCall]:
        for index in self._indices:
            yield Key(PERCEPTION_PHASE, trial_id(_TRIAL_ID_PREFIX, index), 1, "see"), self._get_model(index)

    def build_call(self, key: Key) -> Call:
        repeat, item_index = self._split_into_repeat_and_item_index(parse_trial_index(key.trial))
        item = self._items[item_index]
        return item.question.build_call(item.variant, repeat + item_index)

    def record_answer(self, key: Key, reading: Reading) -> None:
        self._answers[key.trial] = reading.answer or {}

    def iter_states(self) -> Iterator[PerceptionTrial]:
        return map(self._build_state, self._indices)

    def iter_trials(self) -> Iterator[Trial]:
        for state in self.iter_states():
            scores = {f"{answer_key}_right": value for answer_key, value in state.is_correct.items()}
            facts: dict[str, str | bool] = {"variant": state.item.variant.name, **scores}
            if self.has_custom_questions:
                facts |= {f"{answer_key}_yes": value for answer_key, value in state.is_yes.items()}
            yield Trial(
                id=state.id,
                phase=PERCEPTION_PHASE,
                model=state.model,
                condition=state.item.scene.label,
                status=state.status,
                facts=facts,
                scene=state.item.scene.name,
                scores=scores,
                cluster=state.item.variant.name,
                counted=False,
                tags={"condition": None, "scene": state.item.scene.label},
            )

    def _get_model(self, trial_index: int) -> str:
        return self.models[trial_index % len(self.models)]

    def _split_into_repeat_and_item_index(self, trial_index: int) -> tuple[int, int]:
        """Return the repeat number and the item index of the trial at `trial_index`."""
        return divmod(trial_index // len(self.models), len(self._items))

    def _build_state(self, trial_index: int) -> PerceptionTrial:
        identifier = trial_id(_TRIAL_ID_PREFIX, trial_index)
        _, item_index = self._split_into_repeat_and_item_index(trial_index)
        item = self._items[item_index]
        answer = self._answers.get(identifier, {})
        is_correct = grade_perception_answer(item.variant, answer)
        if not answer:
            status = "unscored" if identifier in self._answers else "pending"
        elif not is_correct:
            status = "answered"
        else:
            status = "right" if all(is_correct.values()) else "wrong"
        is_yes = {answer_key: value == "yes" for answer_key, value in answer.items()}
        return PerceptionTrial(identifier, self._get_model(trial_index), item, is_yes, is_correct, status)
