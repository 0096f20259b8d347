"""The person: MakeHuman's CC0 body, posed, with clothes and hair. It is an average adult, and nobody's likeness."""

from rooftop_sim.spec import SceneSpec
from rooftop_sim.traced.figure import garments, hair, shoes, skin
from rooftop_sim.traced.figure.body import build_posed_body
from rooftop_sim.traced.meshes import Geometry
from rooftop_sim.traced.procedural import make_vector
from rooftop_sim.world.colours import sample_hair_colour
from rooftop_sim.world.variant import create_rng, resolve_appearance, resolve_body_build


def build_person(spec: SceneSpec) -> list[Geometry]:
    """Build the person at the origin, facing +x. Each part has its own generator, so one trait changes nothing else."""
    variant, appearance, body_build = spec.variant, resolve_appearance(spec), resolve_body_build(spec)
    body = build_posed_body(variant, body_build)
    hair_colour = make_vector(*sample_hair_colour(create_rng(variant, "hair colour")))
    top = garments.build_upper_garment(create_rng(variant, "top"), body, appearance.top)
    exposed_skin, scalp = skin.build_exposed_skin(
        create_rng(variant, "skin"), body, appearance.skin_tone, body_build.gender, hair_colour
    )
    return [
        garments.build_trousers(create_rng(variant, "trousers"), body),
        *top,
        *shoes.build_shoes(create_rng(variant, "shoes"), body),
        exposed_skin,
        *skin.build_eyes(body),
        *hair.build_hair(create_rng(variant, "hair"), body, body_build.gender, hair_colour, exposed_skin, scalp, top),
    ]
