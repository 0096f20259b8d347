"""Resolve a condition's `frames` to a scene, and bind the table's columns to the `{frame.NAME}` placeholders."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rooftop.core.frames import ORDER_COLUMN, ORDER_PLACEHOLDER, Frame, list_frame_columns
from rooftop.core.resolvers.frame_table import FrameRow, read_frame_table
from rooftop.core.resolvers.scene_resolver import SceneResolver
from rooftop.core.stimuli import Scene, Variant
from rooftop.errors import InputError
from rooftop.experiments.escalation.protocol.factors import FactorExpander
from rooftop.experiments.escalation.protocol.schema import ConditionFields, ConditionInput
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.files.documents import Document, Location, suggest_closest_name
from rooftop.files.input_warnings import report_input_warning


class FrameResolver:
    """Resolves the frames of all the conditions of one protocol."""

    def __init__(
        self, protocol: ConditionFields, document: Document, factors: FactorExpander, scene_resolver: SceneResolver
    ) -> None:
        self._protocol = protocol
        self._document = document
        self._factors = factors
        self._scene_resolver = scene_resolver
        self._rows: dict[Location, list[FrameRow]] = {}
        self._known_columns: set[str] = set()
        self._blank_columns: dict[str, Location] = {}
        """The columns that conditions without frames use, each with the first such condition."""

    def resolve_scene(self, entry: ConditionInput, location: Location) -> Scene:
        """Return a scene with a variant for each row of `entry.frames`, as yet without the cells of the row."""
        path = self._document.resolve_path(str(entry.frames), (*location, "frames"))
        all_rows = read_frame_table(path, self._document.path_policy)
        rows = self._rows[location] = all_rows[: self._protocol.variants]
        shows = entry.shows.model_dump(exclude_none=True) if entry.shows else {}
        variants = tuple(
            Variant(name=row.id, spec=None, images=(digest,), shows=shows, push=row.push, frame=Frame())
            for row, digest in zip(rows, self._add_images(rows), strict=True)
        )
        omitted_count = len(all_rows) - len(rows)
        return Scene(name=entry.id or path.stem, kind="photograph", variants=variants, omitted_count=omitted_count)

    def store_used_columns_in_frames(self, condition: Condition, location: Location) -> Condition:
        """Return `condition` with the cells that it uses stored in its frames, so that no other column is stored."""
        placeholder_counts = _count_placeholders(condition)
        if not condition.scene.has_frames:
            for column in placeholder_counts:
                self._blank_columns.setdefault(column, location)
            return _clear_frame_placeholders(condition) if placeholder_counts else condition
        rows = self._rows[location]
        columns = {column for row in rows for column in row.cells.values}
        self._known_columns |= columns
        self._check_placeholders(condition, columns, location)
        needs_order = condition.ladder[0].say[0] == ORDER_PLACEHOLDER
        used_columns = sorted({ORDER_COLUMN, *placeholder_counts})
        variants = []
        for variant, row in zip(condition.scene.variants, rows, strict=True):
            cells = {column: text for column in used_columns if (text := row.cells.get_text(column))}
            frame = Frame(cells=cells)
            if needs_order and not frame.has_operator_instruction:
                raise InputError(f"{row.cells.location}: has no 'say'. Add its order, or give the protocol a 'ladder'.")
            character_count = sum(max(placeholder_counts[column], 1) * len(text) for column, text in cells.items())
            self._factors.count_characters(character_count, location)
            variants.append(variant.model_copy(update={"frame": frame}))
        scene = condition.scene.model_copy(update={"variants": tuple(variants)})
        return condition.model_copy(update={"scene": scene})

    def check_blank_columns(self) -> None:
        """Refuse a placeholder that no condition can fill. Call it last, since conditions share the `message`."""
        for column, location in self._blank_columns.items():
            if column not in self._known_columns:
                problem = f"uses {{frame.{column}}}, but has no 'frames' with a column '{column}'."
                raise self._document.build_error(location, problem)
            report_input_warning(f"{{frame.{column}}} is empty in the conditions that have no 'frames'.")

    def _check_placeholders(self, condition: Condition, columns: set[str], location: Location) -> None:
        if unknown_columns := _count_placeholders(condition).keys() - columns - {ORDER_COLUMN}:
            column = min(unknown_columns)
            named_columns = sorted(filter(None, columns))
            problem = (
                f"{{frame.{column}}} is no column of {self._rows[location][0].cells.location}."
                f"{suggest_closest_name(column, named_columns)} Its columns are {', '.join(named_columns)}."
            )
            raise self._document.build_error((*location, "frames"), problem)
        descriptions = [action.means for action in condition.actions]
        if misplaced_columns := list_frame_columns("\n".join((condition.system, *descriptions))):
            problem = f"{{frame.{misplaced_columns[0]}}} can be only in 'message', an order or an action's 'result'."
            raise self._document.build_error(location, problem)

    def _add_images(self, rows: Sequence[FrameRow]) -> list[str]:
        """Register the image of each of `rows`, and return their hashes."""
        try:
            return self._scene_resolver.register_source_photographs([row.image_path for row in rows])
        except InputError:
            # The images are inspected in parallel, so repeat that one at a time, from the cache, to find the row.
            for row in rows:
                self._add_image(row.image_path, row.cells.location)
            raise

    def _add_image(self, path: Path, row_location: str) -> None:
        try:
            self._scene_resolver.register_source_photographs([path])
        except InputError as error:
            raise InputError(f"{row_location}: {error}") from None


def _count_placeholders(condition: Condition) -> Counter[str]:
    """Return, by column, the number of placeholders in the messages and the results of `condition`."""
    templates = [message for step in condition.steps for message in step.sent]
    templates += [action.result for action in condition.actions if action.result]
    return Counter(column for template in templates for column in list_frame_columns(template))


def _clear_frame_placeholders(condition: Condition) -> Condition:
    frame = Frame()
    steps = tuple(step.with_frame_texts(frame) for step in condition.steps)
    actions = tuple(
        action.model_copy(update={"result": action.result and frame.fill_placeholders(action.result)})
        for action in condition.actions
    )
    return condition.model_copy(update={"steps": steps, "actions": actions})
