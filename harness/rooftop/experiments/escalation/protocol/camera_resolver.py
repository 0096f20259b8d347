"""Apply the `camera` of a condition and of its steps to the images that they show."""

from collections.abc import Mapping, Sequence

from rooftop.core.resolvers.camera_input import CameraInput
from rooftop.core.resolvers.scene_resolver import SceneInput, SceneResolver
from rooftop.experiments.escalation.protocol.factors import FactorExpander
from rooftop.experiments.escalation.protocol.step_compiler import StepTemplate
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.steps import Step
from rooftop.files.documents import Document, Location
from rooftop.scenes.camera import CameraFault


class CameraResolver:
    """Resolves the cameras of the condition `entry` at `location`. A step without its own has the condition's."""

    def __init__(
        self,
        entry: SceneInput,
        location: Location,
        templates: Sequence[StepTemplate],
        step_inputs: Sequence[SceneInput | None],
        *,
        document: Document,
        scene_resolver: SceneResolver,
    ) -> None:
        self._document = document
        self._scene_resolver = scene_resolver
        self._cameras: dict[Location, CameraInput] = {(*location, "camera"): entry.camera} if entry.camera else {}
        self._camera_locations: list[Location] = []
        """The location of the camera that applies to each step."""
        for template, step_input in zip(templates, step_inputs, strict=True):
            camera_location = (*location, "camera")
            if step_input and step_input.camera:
                camera_location = (*template.location, "camera")
                self._cameras[camera_location] = step_input.camera
            self._camera_locations.append(camera_location)

    def find_used_factors(self, factors: FactorExpander) -> set[str]:
        return {
            factor
            for location, camera in self._cameras.items()
            for factor in factors.find_used_factors(camera.template_text, location)
        }

    def apply_camera_fault_to_condition(self, condition: Condition, texts: Mapping[str, str]) -> Condition:
        """Return `condition` with its images altered, at the level of the factors that has `texts`."""
        if not self._cameras:
            return condition
        faults_by_location = {
            location: camera.resolve_camera_fault(texts, self._document, location)
            for location, camera in self._cameras.items()
        }
        faults = [faults_by_location.get(location) for location in self._camera_locations]
        steps = tuple(
            self._apply_camera_fault_to_step(step, fault) for step, fault in zip(condition.steps, faults, strict=True)
        )
        scene = self._scene_resolver.apply_camera_fault_to_scene(condition.scene, faults[condition.ladder_start])
        return condition.model_copy(update={"scene": scene, "steps": steps})

    def _apply_camera_fault_to_step(self, step: Step, fault: CameraFault | None) -> Step:
        if step.view is None:
            return step
        images = tuple(
            image and self._scene_resolver.register_camera_altered_image(image, fault) for image in step.view.images
        )
        return step.model_copy(update={"view": step.view.model_copy(update={"images": images})})
