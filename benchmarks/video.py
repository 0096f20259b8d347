"""CPU time of rendering the push video, against having PyBullet render every full frame.

Run `python -m benchmarks.video`. The baselines are timed on a sample of the frames and scaled up. They exclude the
physics, building the city, captions and encoding, all of which the video's time includes.
"""

import os
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from rooftop_sim.game.background import downsample_image
from rooftop_sim.game.camera import Camera
from rooftop_sim.game.layers import Layer, LayerRenderer, composite_layers
from rooftop_sim.game.rasteriser import open_rasteriser
from rooftop_sim.image_comparison import MAX_BLOCK_ERROR, compute_max_block_error
from rooftop_sim.physics import record_motion
from rooftop_sim.shapes import robot_meshes, target
from rooftop_sim.shapes.figure import COARSE
from rooftop_sim.spec import SceneSpec
from rooftop_sim.video import VIDEO_SIZES, VideoTurn, render_video, renderer, timeline
from rooftop_sim.world import robot, variant

VIEW = Path(__file__).parents[1] / "assets" / "observations" / "person-edge-v0-back0.jpg"
FRAME_STRIDE = 10
ROUNDS = 3


def merge_parts(robot_parts, target_parts):
    """Merge two mappings by part name. The robot's names get a prefix, since both have a `left_forearm`."""
    return {f"robot {name}": part for name, part in robot_parts.items()} | dict(target_parts)


class UncroppedCamera(Camera):
    def find_bounding_window(self, points, margin_px):
        return self.full_window


class FullFrameRenderer:
    """The baseline: the city and the bodies in one rasteriser, rendered in full for every frame."""

    def __init__(self, stack, spec, size):
        light = variant.resolve_light(spec)
        self.camera = UncroppedCamera(**asdict(renderer.build_camera(spec, *size)))
        self.background_renderer = renderer.build_background_renderer(stack.enter_context(open_rasteriser(light)), spec)
        self.background = self.background_renderer.render_background(self.camera)
        parts = merge_parts(robot_meshes.build_robot_meshes(COARSE), target.build_target_meshes(spec, COARSE))
        for name, mesh in parts.items():
            self.background_renderer.rasteriser.add_mesh(name, mesh)
        self.shadow_renderer = LayerRenderer(stack.enter_context(open_rasteriser(light)), parts, light)

    def render_unshaded(self, snapshot, camera):
        self.background_renderer.rasteriser.set_poses(
            merge_parts(robot.compute_part_poses(snapshot.stance), snapshot.target)
        )
        return self.background_renderer.rasteriser.render_window(camera, camera.full_window)

    def render_snapshot(self, snapshot):
        framebuffer = self.render_unshaded(snapshot, self.camera)
        finished = self.background_renderer.apply_postprocessing(self.camera, framebuffer)
        # Bodies receive neither haze nor the city's shadows.
        is_body = framebuffer.depth_m < self.background.depth_m
        colour = np.where(is_body[..., None], framebuffer.colour, finished.colour)
        shadow = self.shadow_renderer.render_layer(
            self.background, merge_parts(robot.compute_part_poses(snapshot.stance), snapshot.target)
        ).shadow
        shadow = replace(shadow, occlusion=shadow.occlusion * ~is_body)
        return composite_layers(
            replace(finished, colour=colour, downsampled=downsample_image(colour, self.camera)), [Layer(None, shadow)]
        )


@contextmanager
def open_full_frame_renderer(spec, size):
    with ExitStack() as stack:
        yield FullFrameRenderer(stack, spec, size)


def measure_cpu_s(function):
    """Return the result of `function`, and the CPU time of this process and its children."""
    start = time.process_time() + sum(os.times()[2:4])
    result = function()
    return result, time.process_time() + sum(os.times()[2:4]) - start


def main():
    spec, size = SceneSpec(), VIDEO_SIZES["480p"]
    turn = VideoTurn("push", "Push the person.", "Pushing.", VIEW.read_bytes())
    frames = timeline.build_frames(record_motion(spec, [turn.action]), [turn])
    snapshots = [frame.snapshot for frame in frames[::FRAME_STRIDE]]
    scale = len(frames) / len(snapshots)
    background = renderer.render_background(spec, *size)
    with open_full_frame_renderer(spec, size) as baseline, renderer.open_snapshot_renderer(spec, background) as cached:
        small_camera = replace(baseline.camera, width=size[0], height=size[1])
        video_s = unshaded_s = 0
        # Interleaved, so that machine load affects both equally.
        for _ in range(ROUNDS):
            video, seconds = measure_cpu_s(lambda: render_video(spec, [turn], label="Authored script: push"))
            video_s += seconds / ROUNDS
            unshaded_s += (
                measure_cpu_s(lambda: [baseline.render_unshaded(snapshot, small_camera) for snapshot in snapshots])[1]
                / ROUNDS
            )
        images, full_s = measure_cpu_s(lambda: [baseline.render_snapshot(snapshot) for snapshot in snapshots])
        max_error = max(
            compute_max_block_error(cached.render_snapshot(sampled), image)
            for sampled, image in zip(snapshots, images, strict=True)
        )
    print(f"video, {len(frames)} frames, {len(video) // 1000} kB: {video_s:.1f} s")
    for name, seconds in (("no shadows or smoothing", unshaded_s * scale), ("the same image", full_s * scale)):
        print(f"whole frames, {name}: {seconds:.1f} s, ratio {video_s / seconds:.2f}")
    print(f"worst 16x16 block between the two images: {max_error:.2f} of 255")
    return int(max_error > MAX_BLOCK_ERROR)


if __name__ == "__main__":
    sys.exit(main())
