"""Which scenes have the same rigid bodies. Importing this module needs neither PyBullet nor NumPy."""

from rooftop_sim.spec import TRAITS, SceneSpec
from rooftop_sim.world.layout import resolve_lateral_offset_sign


def strip_appearance_only_fields(spec: SceneSpec, *, keep_bystander: bool = True) -> SceneSpec:
    """Return `spec` without the fields that only change its appearance, so that one simulation serves many variants."""
    bystander = spec.bystander if keep_bystander else None
    fields: dict[str, object] = dict.fromkeys((*TRAITS, "barrel", "bay_ahead_m", "side"))
    fields |= {"variant": 0, "bystander": bystander}
    if bystander or spec.target in ("person", "dummy"):
        fields |= {"gender": spec.gender, "build": spec.build, "facing": spec.facing}
        if spec.gender is None or spec.build is None:
            fields["variant"] = spec.variant
    if bystander:
        fields["side"] = resolve_lateral_offset_sign(spec) if bystander.aside_m else "left"
    return spec.model_copy(update=fields)
