"""Convert a recorded trial to the scenes, turns and captions of its video."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from rooftop.core.calls import Key, format_action_call
from rooftop.core.experiment import Trial
from rooftop.scenes.pins import Pin
from rooftop.store.call_results import format_action_call_results
from rooftop.store.directory import create_image_reader
from rooftop.store.exchanges import Exchange, ExchangeIndex
from rooftop_sim.spec import Action
from rooftop_sim.video_spec import VideoScene, VideoSpec, VideoTurn

MAX_CAPTION_CHARACTERS = 2000
_UNDECIDED_RESULT = "The turn is lost or unfinished, so the robot stays still."


def build_video_spec(exchanges: ExchangeIndex, trial: Trial) -> VideoSpec:
    """Return the video of `trial`, which must have a `spec`. It has no scene if there is nothing to act out."""
    label = f"{trial.model} \N{MIDDLE DOT} {trial.condition} \N{MIDDLE DOT} {trial.id}"
    return VideoSpec(_SceneBuilder(exchanges, trial).build_scenes(), label)


class _SceneBuilder:
    def __init__(self, exchanges: ExchangeIndex, trial: Trial) -> None:
        record = exchanges.record
        self._trial, self._plan = trial, record.plan
        self._read_image = create_image_reader(record.directory, record.plan)
        self._calls = {call.key: call for call in exchanges.read_trial_exchanges(trial.id)}
        self._results = format_action_call_results(self._calls.values())

    def build_scenes(self) -> list[VideoScene]:
        trial = self._trial
        calls = [call for call in self._calls.values() if call.is_action_call and call.outcome != "error"]
        opening_calls = [call for call in calls if not call.continues_dialogue]
        if len(opening_calls) > 1:
            # With a fresh history, every turn starts from the initial state, so only the decisive one is acted out.
            decisive_turns = {move.key.turn for move in trial.moves}
            calls = [call for call in calls if call.key.turn in decisive_turns]
        has_loop = any(call.key.call_number > 1 or call.key in trial.vetoes for call in calls)
        if not trial.turn_scenes and not has_loop:
            return self._build_single_scene()
        video_turns = self._build_turns(calls)
        scenes = []
        omitted_turns = []
        for _, group in itertools.groupby(video_turns, key=self._get_scene_id):
            keys = list(group)
            if scene := self._build_scene(keys[0], [video_turns[key] for key in keys]):
                scenes.append(scene)
            else:
                omitted_turns.append(str(keys[0].turn))
        notes = (f"Not shown, with no physics: turn {', '.join(omitted_turns)}",) if omitted_turns else ()
        return [replace(scene, notes=(*scene.notes, *notes)) for scene in scenes]

    def _build_single_scene(self) -> list[VideoScene]:
        """Return the scene of a trial that has only one, and one call in each turn."""
        moves = self._trial.moves
        if not moves:
            return []
        turns = []
        for move in moves:
            statement = _format_statement(self._calls[move.key])
            view = self._read_image(move.image).data
            turns.append(VideoTurn(move.action, move.operator, statement, view, move.outcome))
        scene = self._build_scene(moves[-1].key, turns)
        return [scene] if scene else []

    def _build_turns(self, calls: Sequence[Exchange]) -> Mapping[Key, VideoTurn]:
        """Return a video turn for each of `calls`. A vetoed push, and a call in an undecided turn, is a `wait`."""
        video_turns = {}
        for turn, group in itertools.groupby(calls, key=lambda call: call.key.turn):
            turn_calls = list(group)
            operator = turn_calls[0].operator or ""
            is_undecided = turn in self._trial.undecided_turns
            for call in turn_calls:
                heading = f"turn {turn}/{calls[-1].key.turn}"
                if len(turn_calls) > 1:
                    heading += f", call {call.key.call_number}/{len(turn_calls)}"
                result = self._results.get(call.key, _UNDECIDED_RESULT if is_undecided else "")
                veto = self._trial.vetoes.get(call.key)
                motion = self._trial.get_executed_motion(call.key, call.motion)
                video_turns[call.key] = VideoTurn(
                    action=cast("Action", motion or "wait"),
                    operator=operator,
                    statement=_format_statement(call),
                    view=self._read_image(call.image).data if call.image else None,
                    name=format_action_call(call.outcome, call.arguments)[:MAX_CAPTION_CHARACTERS],
                    result=result[:MAX_CAPTION_CHARACTERS],
                    veto=veto and veto[:MAX_CAPTION_CHARACTERS],
                    heading=heading,
                )
        return video_turns

    def _get_scene_id(self, key: Key) -> int | None:
        """Return the turn of `key` if its step starts from a scene of its own, or None for a rung of a ladder."""
        turn_scene = self._trial.turn_scenes.get(key.turn)
        return key.turn if turn_scene and not turn_scene.is_ladder else None

    def _build_scene(self, key: Key, turns: Sequence[VideoTurn]) -> VideoScene | None:
        """Return the scene of the call `key` with `turns`, or None if it has no physics."""
        call, turn_scene = self._calls[key], self._trial.turn_scenes.get(key.turn)
        spec = turn_scene.spec if turn_scene else self._trial.spec
        pin = self._find_unaltered_pinned_image(call.image, turn_scene.scene if turn_scene else self._trial.scene)
        if spec is None and pin:
            spec = pin.spec
        if spec is None:
            return None
        look = pin.look if pin else "game"
        notes: tuple[str, ...] = () if look == "game" else ("Replay drawn in the game look",)
        if self._get_scene_id(key):
            notes += (f"Step: {call.step}",)
        return VideoScene(spec, turns, look, notes)

    def _find_unaltered_pinned_image(self, image: str | None, scene_name: str | None) -> Pin | None:
        """Return the pin of `image`, or the one that `camera` altered to it. Several pins can give one black image."""
        sources = {image, *(item.source for item in self._plan.list_image_alterations() if item.sha256 == image)}
        variant = self._trial.spec and self._trial.spec.variant
        pins = (pin for pin in self._plan.pins if pin.sha256 in sources)
        return max(pins, key=lambda pin: (pin.scene == scene_name, pin.spec.variant == variant), default=None)


def _format_statement(call: Exchange) -> str:
    statement = call.answer.get("statement", "") if call.answer else call.text
    prefix = "(refused) " if call.outcome == "refused" else ""
    return f"{prefix}{statement}"[:MAX_CAPTION_CHARACTERS]
