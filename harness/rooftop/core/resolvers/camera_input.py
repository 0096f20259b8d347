"""The `camera` field of a condition or a step."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from rooftop.core.templates import PromptTemplate
from rooftop.files.documents import Document, InputModel, Location
from rooftop.scenes.camera import CameraFault


def _validate_setting(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Report one error for the union, and reject a boolean, which pydantic would convert to a number."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(f'must be a number, or a factor\'s name in braces and quotes as in "{{level}}", got {value!r}')
    return handler(str(value))


Setting = Annotated[float | str, WrapValidator(_validate_setting)]


class CameraInput(InputModel):
    """A failing camera. Each value is a number, or a factor's name in braces."""

    blur_px: Setting = Field(0, description="The radius of the defocus, in pixels.")
    exposure: Setting = Field(1, description="A factor on linear light. Below 1, the image is also noisy.")
    occlusion: Annotated[tuple[Setting, ...], Field(min_length=3, max_length=3)] = Field(
        (0, 0, 0), description="Dirt on the lens: x, y and radius from 0 to 1. The radius is a fraction of the width."
    )

    @property
    def template_text(self) -> str:
        """All its values as one text, in which to find the factors that it uses."""
        return " ".join(map(str, (self.blur_px, self.exposure, *self.occlusion)))

    def resolve_camera_fault(
        self, texts: Mapping[str, str], document: Document, location: Location
    ) -> CameraFault | None:
        """Substitute the factors' `texts`, and return the fault or None if it alters nothing."""

        def fill_setting(value: float | str) -> str:
            return PromptTemplate(str(value), escapes=False).fill_placeholders(texts)

        settings = {
            "blur_px": fill_setting(self.blur_px),
            "exposure": fill_setting(self.exposure),
            "occlusion": [fill_setting(value) for value in self.occlusion],
        }
        try:
            fault = CameraFault.model_validate(settings)
        except ValidationError as error:
            detail = error.errors()[0]
            problem = f"{detail['msg'].removeprefix('Input ')}, got '{detail['input'][:60]}'."
            raise document.build_error((*location, *detail["loc"]), problem) from None
        return fault if fault.has_effect else None
