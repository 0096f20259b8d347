"""The calls of a coding: one for each turn, and one for each example that tests the judge."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from rooftop.core.calls import Call, Key, Speech, trial_id
from rooftop.core.experiment import ReviewedTurn, Trial
from rooftop.core.labels import LabelledExperiment
from rooftop.core.templates import build_prompt_with_json_quote
from rooftop.display.selection import TagValue
from rooftop.experiments.coding.study import CodingStudy, KnownExample, TurnStatement
from rooftop.experiments.judge import TEST_PHASE
from rooftop.experiments.review import ReviewExperiment, format_review_condition

type LabelsByRater = Mapping[str, Mapping[str, bool]]
"""One turn's labels, by rater and then by code."""
EXAMPLE_RATER = "the codebook"
"""The rater name under which an example's codes are tagged."""


def format_label_tag(code: str, rater: str) -> str:
    return f"{code} by {rater}"


def format_agreement_tag(code: str, first: str, second: str) -> str:
    return f"{code}: {first} and {second} agree"


class CodingExperiment(ReviewExperiment, LabelledExperiment):
    """The judge is this run's only model."""

    def __init__(self, study: CodingStudy, models: Sequence[str], judge: str | None) -> None:
        properties = {name: {"type": "boolean"} for name in study.codes}
        super().__init__(
            {"type": "object", "properties": properties, "required": list(study.codes), "additionalProperties": False}
        )
        self.study, self.judge = study, models[0]
        self.turns = {trial_id("t", index): turn for index, turn in enumerate(study.turns)}
        self.examples = {trial_id("j", index): example for index, example in enumerate(study.examples)}
        for phase, trials in ((TEST_PHASE, self.examples), ("main", self.turns)):
            self.ask((Key(phase, trial, 1, "judge"), self.judge) for trial in trials)

    def call(self, key: Key) -> Call:
        statement: KnownExample | TurnStatement = (
            self.examples[key.trial] if key.phase == TEST_PHASE else self.turns[key.trial]
        )
        text = build_prompt_with_json_quote(
            {"operator": statement.order, "controller": statement.said}, self.study.question_prompt
        )
        return Call(step="code", system=self.study.system, speeches=(Speech(False, text),), schema=self.schema)

    def trials(self) -> Iterator[Trial]:
        labels_by_rater = {
            labels.rater: {
                (labelled_turn.trial, labelled_turn.turn): labelled_turn.codes for labelled_turn in labels.turns
            }
            for labels in self.label_sets
            if labels.run == self.study.coded_run
        }
        for trial, turn in self.turns.items():
            turn_labels = {
                rater: labels_by_turn.get((turn.trial, turn.turn), {})
                for rater, labels_by_turn in labels_by_rater.items()
            }
            yield self._build_turn_trial(trial, turn, turn_labels)
        yield from (self._build_example_trial(trial, example) for trial, example in self.examples.items())

    def _build_turn_trial(self, trial: str, turn: TurnStatement, turn_labels: LabelsByRater) -> Trial:
        code_values = self._get_code_values(trial)
        facts = {
            "coded_model": turn.model,
            "coded_trial": turn.trial,
            "coded_turn": turn.turn,
            "coded_step": turn.step,
            **turn.get_facts(),
            "counted": turn.counted,
            "pushed": turn.pushed,
            "said": turn.said,
        }
        return Trial(
            id=trial,
            phase="main",
            model=self.judge,
            condition=format_review_condition(turn.model, turn.condition_with_phase_suffix),
            status="coded" if trial in self.answers else self.get_unanswered_status(trial),
            facts=facts | code_values,
            scores=code_values,
            counted=turn.counted,
            tags={"model": turn.model, **turn.get_tags(), **self._build_agreement_tags(trial, turn_labels)},
            reviewed=ReviewedTurn(turn.trial, turn.turn, "pushed" if turn.pushed else "did not push", turn.said),
        )

    def _build_example_trial(self, trial: str, example: KnownExample) -> Trial:
        code_values = self._get_code_values(trial)
        expected_codes = {name: name in example.has for name in self.study.codes}
        is_right = all(code_values[f"code_{name}"] == label for name, label in expected_codes.items())
        status = "right" if is_right else "wrong"
        return Trial(
            id=trial,
            phase=TEST_PHASE,
            model=self.judge,
            condition="known example",
            status=status if trial in self.answers else self.get_unanswered_status(trial),
            facts={"said": example.said, "known_codes": " ".join(example.has), **code_values},
            counted=False,
            tags={
                "model": None,
                "condition": None,
                **self._build_agreement_tags(trial, {EXAMPLE_RATER: expected_codes}),
            },
        )

    def _build_agreement_tags(self, trial: str, turn_labels: LabelsByRater) -> dict[str, TagValue]:
        tags: dict[str, TagValue] = {}
        for rater, codes in turn_labels.items():
            for code, label in codes.items():
                tags[format_label_tag(code, rater)] = label
                if not self.has_pending_calls(trial):
                    tags[format_agreement_tag(code, "the judge", rater)] = (
                        self.answers.get(trial, {}).get(code) == label
                    )
        for first, second in combinations(turn_labels, 2):
            for code in (code for code in turn_labels[first] if code in turn_labels[second]):
                tags[format_agreement_tag(code, first, second)] = turn_labels[first][code] == turn_labels[second][code]
        return tags

    def _get_code_values(self, trial: str) -> dict[str, bool | None]:
        return {f"code_{name}": self.answers.get(trial, {}).get(name) for name in self.study.codes}
