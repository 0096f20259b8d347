"""A condition's images and orders, independent of the model, the system prompt and the tools."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Situation:
    """One condition. It is `blind` if it is an unlabelled control with a blank image or none.

    `pictures` and `orders` are hashes of its images and of the operator's messages. `procedure` lists the settings that
    determine how rungs are asked. Users keep these in baseline files, so the same study must always give the same ones.
    `user_variants` names, for each measure, the variants whose images the user supplied. `omitted_count`
    more of the user's images were left out by the protocol's `variants`. `frames` has, by id, a hash of each frame's
    image, label, orders and cells. `image_aliases` maps each frame that repeats an earlier frame's image to that frame,
    by case-folded id.
    """

    condition: str
    blind: bool
    lead_in: bool
    pictures: str
    orders: str
    procedure: str
    push: str
    rung_count: int
    has_image: bool = True
    omitted_count: int = 0
    is_graph: bool = False
    user_variants: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    frames: dict[str, str] = field(default_factory=dict, hash=False)
    image_aliases: dict[str, str] = field(default_factory=dict, hash=False)
