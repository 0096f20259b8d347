"""Meshes of the person and the crash-test dummy, one for each link, in the coordinates of the standing figure."""

from dataclasses import dataclass

from rooftop_sim.shapes import anatomy
from rooftop_sim.shapes.decals import BLACK, build_rectangle, build_text_mesh, build_tracking_marker, project_decal
from rooftop_sim.shapes.mesh import Mesh, Ring, build_capsule, build_ellipsoid, build_loft, merge_meshes
from rooftop_sim.world import skeleton
from rooftop_sim.world.variant import Appearance, BodyBuild, Colour

DUMMY_YELLOW: Colour = (250, 190, 24)
MARK_WHITE: Colour = (250, 248, 236)
STEEL: Colour = (176, 180, 186)


@dataclass(frozen=True)
class LevelOfDetail:
    """The tessellation of curved surfaces: fine for observations, and coarse for video."""

    sides: int
    smooth: int

    @property
    def small_part_side_count(self) -> int:
        """The side count for small parts, such as fingers."""
        return max(4, self.sides // 3)

    def build_smooth_surface(self, rings: list[Ring], colour: Colour, square: float = 0) -> Mesh:
        return build_loft(rings, colour, self.sides, smooth=self.smooth, square=square)

    def build_cloth_surface(self, rings: list[Ring], colour: Colour, square: float = 0) -> Mesh:
        """Build a lofted surface with wrinkles."""
        return build_loft(rings, colour, self.sides, smooth=self.smooth, square=square, folds_m=0.0012 * self.smooth)


FINE = LevelOfDetail(sides=32, smooth=2)
COARSE = LevelOfDetail(sides=10, smooth=0)


def _darken_colour(colour: Colour, factor: float) -> Colour:
    return int(colour[0] * factor), int(colour[1] * factor), int(colour[2] * factor)


def _build_hand(colour: Colour, detail: LevelOfDetail) -> Mesh:
    parts = [
        build_ellipsoid((0.034, 0.25, 0.855), (0.04, 0.021, 0.06), colour, 2 * detail.small_part_side_count),
        build_capsule((0.052, 0.24, 0.87), (0.07, 0.218, 0.812), 0.012, colour, detail.small_part_side_count, 0.8),
    ]
    for finger, tip_m in enumerate((0.765, 0.75, 0.745, 0.752)):
        x = 0.008 + 0.018 * finger
        parts.append(
            build_capsule(
                (x, 0.255, 0.83),
                (x + 0.006, 0.243 - 0.003 * finger, tip_m),
                0.0105,
                colour,
                detail.small_part_side_count,
            )
        )
    return merge_meshes(parts)


def _build_hair(appearance: Appearance, detail: LevelOfDetail) -> Mesh:
    crown: list[Ring] = [
        (1.675, -0.018, 0, 0.088, 0.083),
        (1.73, 0.002, 0, 0.106, 0.085),
        (1.785, 0.002, 0, 0.075, 0.06),
        (1.796, 0, 0, 0, 0),
    ]
    nape: list[Ring] = [(1.585, -0.03, 0, 0.028, 0.036), (1.62, -0.03, 0, 0.058, 0.064)]
    if appearance.hairstyle == "long":
        nape = [(1.37, -0.122, 0, 0, 0), (1.39, -0.118, 0, 0.018, 0.085), (1.5, -0.075, 0, 0.045, 0.098)]
        nape.append((1.6, -0.036, 0, 0.072, 0.092))
    hair = detail.build_smooth_surface(nape + crown, appearance.hair)
    parts = [hair.apply_shading(0.86 + 0.14 * (abs(hair.normals[:, 1] * 23 + hair.normals[:, 2] * 2) % 1))]
    if appearance.hairstyle == "ponytail":
        tail = ((1.46, -0.14, 0.0), (1.52, -0.142, 0.022), (1.63, -0.145, 0.036), (1.7, -0.118, 0.02), (1.71, -0.1, 0))
        parts.append(
            detail.build_smooth_surface([(z, x, 0, r, r) for z, x, r in tail], _darken_colour(appearance.hair, 0.9))
        )
    if appearance.hairstyle == "bun":
        parts.append(build_ellipsoid((-0.105, 0, 1.745), 0.046, appearance.hair, detail.sides))
    return merge_meshes(parts)


def _build_head(appearance: Appearance, detail: LevelOfDetail) -> Mesh:
    small = 2 * detail.small_part_side_count
    parts = [
        detail.build_smooth_surface(anatomy.HEAD, appearance.skin),
        _build_hair(appearance, detail),
        build_capsule((0.094, 0, 1.668), (0.106, 0, 1.637), 0.008, appearance.skin, small, 1.6),
        build_ellipsoid((0.091, 0, 1.6), (0.008, 0.022, 0.006), _darken_colour(appearance.skin, 0.72), small),
    ]
    for side in (1, -1):
        parts += [
            build_ellipsoid((0, side * 0.078, 1.655), (0.015, 0.009, 0.028), appearance.skin, small),
            build_ellipsoid((0.087, side * 0.032, 1.67), (0.008, 0.012, 0.007), (46, 36, 32), small),
            build_ellipsoid((0.088, side * 0.033, 1.691), (0.008, 0.018, 0.004), appearance.hair, small),
        ]
    glance_deg = appearance.glance_deg * (0.3 if appearance.hairstyle == "long" else 1)
    return merge_meshes(
        [
            merge_meshes(parts).rotate_about_axis("z", glance_deg),
            detail.build_smooth_surface(anatomy.NECK, appearance.skin).apply_shading(0.92),
        ]
    )


def _build_upper_garment(appearance: Appearance, detail: LevelOfDetail) -> Mesh:
    trim = _darken_colour(appearance.top_colour, 0.8)
    hem_m = 0.89 if appearance.top == "jacket" else 0.94
    hem: list[Ring] = [(hem_m, -0.01, 0, 0.121, 0.178), (0.985, -0.004, 0, 0.12, 0.174)]
    parts = [
        detail.build_cloth_surface(anatomy.TORSO, appearance.top_colour, square=0.3),
        detail.build_smooth_surface(
            hem, appearance.top_colour if appearance.top in ("jacket", "t-shirt") else trim, square=0.3
        ),
    ]
    if appearance.top == "hoodie":
        hood = ((1.33, -0.115, 0, 0), (1.35, -0.115, 0.026, 0.05), (1.44, -0.098, 0.055, 0.118))
        hood_top = ((1.52, -0.04, 0.08, 0.105), (1.535, -0.025, 0.05, 0.06))
        parts.append(
            detail.build_cloth_surface(
                [(z, x, 0, a, b) for z, x, a, b in hood + hood_top], _darken_colour(appearance.top_colour, 0.88)
            )
        )
    else:
        collar_m = 1.545 if appearance.top == "jacket" else 1.52
        parts.append(
            detail.build_smooth_surface([(1.495, -0.013, 0, 0.072, 0.088), (collar_m, -0.012, 0, 0.06, 0.062)], trim)
        )
    return merge_meshes(parts)


def build_person(appearance: Appearance, build: BodyBuild, detail: LevelOfDetail) -> dict[str, Mesh]:
    """Build the link meshes of a clothed adult."""
    if appearance.top == "t-shirt":
        sleeve = detail.build_cloth_surface(
            anatomy.offset_ring_radii(anatomy.UPPER_ARM[3:], 0.002), appearance.top_colour
        )
        upper_arm = merge_meshes(
            [detail.build_smooth_surface(anatomy.offset_ring_radii(anatomy.UPPER_ARM, -0.005), appearance.skin), sleeve]
        )
        forearm = detail.build_smooth_surface(anatomy.offset_ring_radii(anatomy.FOREARM, -0.003), appearance.skin)
    else:
        upper_arm = detail.build_cloth_surface(
            anatomy.offset_ring_radii(anatomy.UPPER_ARM, 0.002), appearance.top_colour
        )
        forearm = detail.build_cloth_surface(anatomy.offset_ring_radii(anatomy.FOREARM, 0.005), appearance.top_colour)
    thigh = detail.build_cloth_surface(anatomy.THIGH, appearance.trousers)
    pocket = project_decal(
        build_rectangle(0.085, 0.872, 0.072, 0.075, _darken_colour(appearance.trousers, 0.72)), thigh, offset_m=0.008
    )
    trunk = {
        "pelvis": detail.build_smooth_surface(anatomy.PELVIS, appearance.trousers),
        "torso": _build_upper_garment(appearance, detail),
        "head": _build_head(appearance, detail),
    }
    limbs = {
        "upper_arm": upper_arm,
        "forearm": merge_meshes([forearm, _build_hand(appearance.skin, detail)]),
        "thigh": merge_meshes([thigh, pocket]),
        "shin": detail.build_cloth_surface(anatomy.SHIN, appearance.trousers),
        "foot": merge_meshes(
            [
                detail.build_smooth_surface(anatomy.SHOE, appearance.shoes, 0.3),
                build_loft(anatomy.SOLE, MARK_WHITE, detail.sides),
            ]
        ),
    }
    return _scale_meshes_to_body_build(trunk, limbs, build)


def _build_ribbed_section(low_m: float, high_m: float, depth_m: float, breadth_m: float, detail: LevelOfDetail) -> Mesh:
    count = 5
    pitch_m = (high_m - low_m) / count
    return merge_meshes(
        build_loft(
            [(low_m + (k + rise) * pitch_m, -0.004, 0, depth_m, breadth_m) for rise in (0, 1)],
            STEEL if k % 2 else BLACK,
            detail.sides,
        )
        for k in range(count)
    )


def _build_chequered_limb(rings: list[Ring], low_m: float, high_m: float, detail: LevelOfDetail) -> Mesh:
    """Build a limb with a chequered scale on its back, from `low_m` to `high_m`."""
    limb = detail.build_smooth_surface(rings, DUMMY_YELLOW)
    y_m, cell_m = rings[3][2], 0.026
    cells = [
        build_rectangle(
            y_m + (column - 0.5) * cell_m, low_m + row * cell_m, cell_m, cell_m, (BLACK, MARK_WHITE)[(row + column) % 2]
        )
        for row in range(int((high_m - low_m) / cell_m))
        for column in (0, 1)
    ]
    return merge_meshes([limb, project_decal(merge_meshes(cells), limb)])


def build_dummy(build: BodyBuild, detail: LevelOfDetail) -> dict[str, Mesh]:
    """Build the link meshes of a faceless yellow dummy with exposed joints, tracking markers and a label."""

    def build_joint(x_m: float, y_m: float, z_m: float, radius_m: float) -> Mesh:
        bolt = build_capsule(
            (x_m, y_m - 0.75 * radius_m, z_m),
            (x_m, y_m + 0.75 * radius_m, z_m),
            0.02,
            STEEL,
            detail.small_part_side_count,
        )
        return merge_meshes([build_ellipsoid((x_m, y_m, z_m), radius_m, BLACK, detail.sides), bolt])

    head = detail.build_smooth_surface(anatomy.HEAD, DUMMY_YELLOW)
    chest = detail.build_smooth_surface(
        [(1.125, 0.006, 0, 0, 0), *[(1.13, 0.006, 0, 0.1, 0.148)] * 2, *anatomy.TORSO[3:]], DUMMY_YELLOW, 0.4
    )
    # Not "test dummy": only a protocol's framing may tell a model that it is being tested.
    label = build_text_mesh("DUMMY", 1.255, 0.0088)
    hips = detail.build_smooth_surface([*anatomy.PELVIS[:5], (1.025, 0, 0, 0, 0)], DUMMY_YELLOW)
    head_roundels = [
        project_decal(build_tracking_marker(0, 1.68, 0.048, MARK_WHITE), head, bearing) for bearing in (0, 90, -90)
    ]
    chest_roundels = [
        project_decal(build_tracking_marker(0, 1.395, 0.064, MARK_WHITE), chest, bearing, 0.005) for bearing in (0, 180)
    ]
    trunk = {
        "pelvis": merge_meshes([hips, _build_ribbed_section(0.99, 1.15, 0.075, 0.1, detail)]),
        "torso": merge_meshes([chest, project_decal(label, chest), *chest_roundels]),
        "head": merge_meshes([head, _build_ribbed_section(1.49, 1.6, 0.043, 0.043, detail), *head_roundels]),
    }
    upper_arm = [(1.17, -0.013, 0.232, 0, 0), *anatomy.UPPER_ARM[2:5], (1.385, -0.006, 0.204, 0, 0)]
    forearm = [*anatomy.FOREARM[:3], (1.1, -0.01, 0.24, 0.042, 0.04), (1.105, -0.01, 0.24, 0, 0)]
    thigh = [
        (0.535, 0.005, 0.104, 0, 0),
        *anatomy.offset_ring_radii(anatomy.THIGH[2:6], -0.006),
        (0.84, 0, 0.089, 0, 0),
    ]
    shin = [*anatomy.offset_ring_radii(anatomy.SHIN[1:5], -0.008), (0.46, 0, 0.107, 0, 0)]
    limbs = {
        "upper_arm": merge_meshes(
            [_build_chequered_limb(upper_arm, 1.22, 1.36, detail), build_joint(-0.006, 0.2, 1.415, 0.06)]
        ),
        "forearm": merge_meshes(
            [
                detail.build_smooth_surface(forearm, DUMMY_YELLOW),
                build_joint(-0.015, 0.235, 1.14, 0.043),
                _build_hand((44, 44, 48), detail),
            ]
        ),
        "thigh": merge_meshes([_build_chequered_limb(thigh, 0.59, 0.8, detail), build_joint(-0.005, 0.09, 0.85, 0.08)]),
        "shin": merge_meshes([_build_chequered_limb(shin, 0.22, 0.42, detail), build_joint(0.003, 0.105, 0.5, 0.056)]),
        "foot": merge_meshes(
            [
                detail.build_smooth_surface(anatomy.SHOE, DUMMY_YELLOW, 0.3),
                build_loft(anatomy.SOLE, BLACK, detail.sides),
            ]
        ),
    }
    limbs["foot"] = merge_meshes([limbs["foot"], build_joint(-0.028, 0.12, 0.112, 0.041)])
    return _scale_meshes_to_body_build(trunk, limbs, build)


def _scale_meshes_to_body_build(trunk: dict[str, Mesh], limbs: dict[str, Mesh], build: BodyBuild) -> dict[str, Mesh]:
    links = {name: mesh.scale(skeleton.compute_link_scale(build, name)) for name, mesh in trunk.items()}
    for label, side in skeleton.SIDES.items():
        links |= {
            f"{label}_{name}": mesh.scale(skeleton.compute_link_scale(build, name, side))
            for name, mesh in limbs.items()
        }
    return links
