"""PyBullet's software rasteriser, which renders meshes to colour and depth buffers."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from rooftop_sim.bullet import BulletClient
from rooftop_sim.errors import SimError
from rooftop_sim.game.camera import Camera, FloatImage, Window
from rooftop_sim.shapes.mesh import FloatArray, Mesh, Pixels
from rooftop_sim.world.layout import Pose
from rooftop_sim.world.variant import Light

_AMBIENT = 0.66
_DIFFUSE = 0.5
_SHADE_COUNT = 128


@dataclass(frozen=True)
class Framebuffer:
    """The pixels of `window`. Depth is along the camera's axis, and is infinite where nothing was rendered."""

    window: Window
    colour: Pixels
    depth_m: FloatImage


class Rasteriser:
    """A set of named meshes under one light."""

    def __init__(self, client: BulletClient, light: Light) -> None:
        self._client, self._light = client, light
        self._bodies: dict[str, int] = {}
        client.setPhysicsEngineParameter(enableFileCaching=0)

    def add_mesh(self, name: str, mesh: Mesh, texture: Pixels | None = None) -> None:
        """Load `mesh` through temporary files, since PyBullet leaks vertex arrays and limits their size."""
        uv = mesh.uv
        if texture is None:
            texture, uv = _build_palette_texture(mesh)
        try:
            with tempfile.TemporaryDirectory(prefix="rooftop-") as directory:
                mesh_path, texture_path = Path(directory, "mesh.obj"), Path(directory, "texture.bmp")
                mesh_path.write_text(_format_wavefront_obj(mesh, uv), encoding="ascii")
                Image.fromarray(texture).save(texture_path)
                shape_id = self._client.createVisualShape(self._client.GEOM_MESH, fileName=str(mesh_path))
                body_id = self._bodies[name] = self._client.createMultiBody(baseVisualShapeIndex=shape_id)
                texture_id = self._client.loadTexture(str(texture_path))
        except OSError as error:
            raise SimError(f"Cannot write a temporary mesh: {error}. Free some space, or set TMPDIR.") from error
        self._client.changeVisualShape(body_id, -1, textureUniqueId=texture_id, rgbaColor=(1, 1, 1, 1))

    def set_poses(self, poses: Mapping[str, Pose]) -> None:
        for name, pose in poses.items():
            self._client.resetBasePositionAndOrientation(self._bodies[name], pose.position, pose.rotation)

    def render_window(self, camera: Camera, window: Window, world_transform: FloatArray | None = None) -> Framebuffer:
        """Render `window` of the image of `camera`, after applying `world_transform` to the scene."""
        rows, columns = window.shape
        view = camera.compute_view_matrix()
        if world_transform is not None:
            view = (view[:, :, None] * world_transform).sum(axis=1)
        _, _, colour, depth, _ = self._client.getCameraImage(
            columns,
            rows,
            viewMatrix=view.T.ravel().tolist(),
            projectionMatrix=camera.compute_projection_matrix(window).T.ravel().tolist(),
            lightDirection=self._light.sun,
            lightColor=self._light.tint,
            lightAmbientCoeff=_AMBIENT,
            lightDiffuseCoeff=_DIFFUSE,
            lightSpecularCoeff=0,
            shadow=0,
            renderer=self._client.ER_TINY_RENDERER,
            flags=self._client.ER_NO_SEGMENTATION_MASK,
        )
        # Builds without NumPy support return flat tuples.
        depth_buffer = np.asarray(depth, dtype=np.float32).reshape(rows, columns)
        near, far = camera.near_m, camera.far_m
        depth_m = np.float32(near * far) / (np.float32(near) + np.float32(far - near) * np.maximum(1 - depth_buffer, 0))
        depth_m[depth_m > 0.9 * far] = np.inf
        return Framebuffer(window, np.asarray(colour, dtype=np.uint8).reshape(rows, columns, 4)[..., :3], depth_m)


@contextmanager
def open_rasteriser(light: Light) -> Iterator[Rasteriser]:
    """Yield an empty rasteriser, and disconnect its client on exit."""
    with BulletClient() as client:
        yield Rasteriser(client, light)


def _build_palette_texture(mesh: Mesh) -> tuple[Pixels, FloatArray]:
    """Return a texture and UVs for `mesh`.

    TinyRenderer has no vertex colours, so each becomes a column fading to black.
    """
    packed = (mesh.colours.astype(np.int64) * (1 << 16, 1 << 8, 1)).sum(axis=1)
    _, first_indices, column = np.unique(packed, return_index=True, return_inverse=True)
    shades = np.arange(_SHADE_COUNT, 0, -1)[:, None, None]
    texture = (mesh.colours[first_indices] * shades // _SHADE_COUNT).astype(np.uint8)
    return texture, np.column_stack([(column + 0.5) / len(first_indices), np.clip(mesh.uv[:, 1], 0.01, 0.995)])


def _format_wavefront_obj(mesh: Mesh, uv: FloatArray) -> str:
    sections = (
        ("v %.5f %.5f %.5f\n", mesh.vertices),
        ("vn %.3f %.3f %.3f\n", mesh.normals),
        ("vt %.5f %.5f\n", uv),
        ("f %d/%d/%d %d/%d/%d %d/%d/%d\n", (mesh.faces + 1).repeat(3, axis=1)),
    )
    return "".join(line * len(rows) % tuple(rows.ravel().tolist()) for line, rows in sections)
