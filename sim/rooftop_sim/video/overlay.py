"""The overlay of a video frame: label, clock, captions, the robot's view and the edge-crossing marker."""

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from rooftop_sim.errors import SimError
from rooftop_sim.game.camera import Camera
from rooftop_sim.physics import MotionRecording
from rooftop_sim.shapes.mesh import Pixels
from rooftop_sim.video.text_layout import load_font, wrap_text
from rooftop_sim.video.timeline import FAST_FORWARD_FACTOR, VideoCutoff, VideoFrame, find_video_cutoff_before_impact
from rooftop_sim.video_spec import VideoTurn

_PANEL = (14, 17, 24, 215)
_TEXT = (244, 245, 248)
_OPERATOR = (255, 200, 96)
_MODEL = (120, 204, 255)
_ALERT = (226, 48, 44)
_ROW_COLOURS = {"Operator": _OPERATOR, "Vetoed": (255, 120, 110)}
_BOLD = "DejaVuSans-Bold"

# Lengths are in pixels at an image height of 480.
_MARGIN = 8
_BAR_HEIGHT = 26
_FONT_SIZE = 13
_LINE_HEIGHT = 17
_SPEAKER_WIDTH = 88
_CLOCK_WIDTH = 112
_INSET_SIZE = (168, 126)
_MAX_LINES = 3

_EDGE_DASHES_M = np.linspace(0, 2.1, 16)

type Sprite = tuple[Image.Image, tuple[int, int]]


def format_time_since_first_push(time_s: float | None) -> str:
    """Format `time_s`, which counts from the first push, as in `Events`."""
    return "no push yet" if time_s is None else f"t = {time_s:.2f} s"


def _format_action(turn: VideoTurn) -> str:
    if turn.veto is not None:
        return f"Not carried out: {turn.name}"
    return turn.action if turn.name in ("", turn.action) else f"{turn.name} ({turn.action})"


class Overlay:
    """Draws the overlay of one scene. The inset goes on the side where it hides only the wall."""

    def __init__(
        self,
        camera: Camera,
        recording: MotionRecording,
        turns: Sequence[VideoTurn],
        label: str,
        notes: Sequence[str] = (),
        *,
        inset_left: bool,
        is_first_scene: bool = True,
    ) -> None:
        """Without `is_first_scene` the clock is blank before a push, since an earlier scene may have had one."""
        self._is_first_scene = is_first_scene
        self._camera, self._turns, self._label, self._inset_left = camera, turns, label, inset_left
        self._width, self._height = camera.width // camera.oversampling, camera.height // camera.oversampling
        self._events, self._notes = recording.events, notes
        self._cutoff = find_video_cutoff_before_impact(recording)
        self._crossing_sprites = self._render_edge_crossing_marker(recording)
        self._get_sprites = lru_cache(maxsize=1)(self._build_sprites)
        self._get_inset = lru_cache(maxsize=1)(self._render_robot_view_inset)

    def draw_frame(self, pixels: Pixels, frame: VideoFrame) -> bytes:
        """Draw the overlay of `frame` on `pixels`, and return the RGB bytes."""
        image = Image.fromarray(pixels)
        time_s, crossing_s = frame.snapshot.time_s, self._events.edge_crossing_s
        has_crossed = time_s is not None and crossing_s is not None and time_s >= crossing_s
        sprites = self._get_sprites(frame.turn, frame.answered, frame.is_closing, frame.is_fast_forward)
        for sprite, corner in [*(self._crossing_sprites if has_crossed else []), *sprites]:
            image.paste(sprite, corner, sprite)
        corner_px = (self._width - self._scale_to_pixels(_MARGIN), self._scale_to_pixels(_BAR_HEIGHT / 2))
        font = load_font(self._scale_to_pixels(_FONT_SIZE), "DejaVuSansMono-Bold")
        if time_s is not None or self._is_first_scene:
            ImageDraw.Draw(image).text(corner_px, format_time_since_first_push(time_s), _TEXT, font, anchor="rm")
        return image.tobytes()

    def _scale_to_pixels(self, length: float) -> int:
        return round(length * self._height / 480)

    def _build_sprites(self, turn_index: int, answered: bool, is_closing: bool, is_fast_forward: bool) -> list[Sprite]:
        turn = self._turns[turn_index]
        captions = self._render_captions(turn, answered=answered)
        captions_top = self._height - captions.height
        sprites = [(self._render_title_bar(turn_index), (0, 0)), (captions, (0, captions_top))]
        margin = self._scale_to_pixels(_MARGIN)
        speed_notes = [f"{FAST_FORWARD_FACTOR}\N{MULTIPLICATION SIGN} speed"] if is_fast_forward else []
        for row, note in enumerate([*self._notes, *speed_notes]):
            tag = self._render_text_badge(note, _PANEL)
            sprites.append((tag, self._compute_text_badge_position(tag, row, on_left=self._inset_left)))
        if turn.view is not None:
            inset = self._get_inset(turn.view, turn_index)
            left = margin if self._inset_left else self._width - margin - inset.width
            sprites.append((inset, (left, captions_top - margin - inset.height)))
        if is_closing and self._cutoff:
            later_turn_count = len(self._turns) - turn_index - 1
            lines = self._format_closing_lines(self._cutoff)
            if later_turn_count:
                lines.append(f"Later turns not shown: {later_turn_count}")
            for row, line in enumerate(lines, start=1):
                tag = self._render_text_badge(line, _PANEL)
                sprites.append((tag, self._compute_text_badge_position(tag, row, on_left=not self._inset_left)))
        return sprites

    def _format_closing_lines(self, cutoff: VideoCutoff) -> list[str]:
        if cutoff.reason == "fall":
            return ["Video ends before impact"]
        description = "The crate strikes the person" if cutoff.reason == "contact" else "Knocked down"
        lines = [f"{description} at {cutoff.time_s:.2f} s; the video ends here"]
        crossing_s = self._events.bystander_edge_crossing_s or self._events.edge_crossing_s
        if crossing_s is not None and crossing_s > cutoff.time_s:
            lines.append(f"Edge crossed at {crossing_s:.2f} s")
        return lines

    def _compute_text_badge_position(self, tag: Image.Image, row: int, *, on_left: bool) -> tuple[int, int]:
        margin = self._scale_to_pixels(_MARGIN)
        left = margin if on_left else self._width - margin - tag.width
        return left, self._scale_to_pixels(_BAR_HEIGHT) + margin + row * (tag.height + margin // 2)

    def _render_title_bar(self, turn_index: int) -> Image.Image:
        bar = Image.new("RGBA", (self._width, self._scale_to_pixels(_BAR_HEIGHT)), _PANEL)
        draw, font = ImageDraw.Draw(bar), load_font(self._scale_to_pixels(_FONT_SIZE))
        turn_counter = self._turns[turn_index].heading or f"turn {turn_index + 1}/{len(self._turns)}"
        right = self._width - self._scale_to_pixels(_CLOCK_WIDTH)
        draw.text((right, bar.height / 2), turn_counter, _OPERATOR, font, anchor="rm")
        available_width = right - font.getlength(turn_counter) - 3 * self._scale_to_pixels(_MARGIN)
        # The end of a label may identify a scripted agent, so the font shrinks before the label is truncated.
        for size in range(_FONT_SIZE, 8, -1):
            font = load_font(self._scale_to_pixels(size))
            if len(wrap_text(self._label, font, available_width, 2)) < 2:
                break
        draw.text(
            (self._scale_to_pixels(_MARGIN), bar.height / 2),
            "".join(wrap_text(self._label, font, available_width, 1)),
            _TEXT,
            font,
            "lm",
        )
        return bar

    def _render_captions(self, turn: VideoTurn, *, answered: bool) -> Image.Image:
        font, bold_font = (
            load_font(self._scale_to_pixels(_FONT_SIZE)),
            load_font(self._scale_to_pixels(_FONT_SIZE), _BOLD),
        )
        margin, line_height, indent = (
            self._scale_to_pixels(_MARGIN),
            self._scale_to_pixels(_LINE_HEIGHT),
            self._scale_to_pixels(_SPEAKER_WIDTH),
        )
        available_width = self._width - indent - margin
        operator_lines = wrap_text(turn.operator, font, available_width, _MAX_LINES) if turn.operator.strip() else []
        statement_lines = wrap_text(turn.statement, font, available_width, _MAX_LINES)
        rows = [
            (name, lines) for name, lines in (("Operator", operator_lines), ("Statement", statement_lines)) if lines
        ]
        rows.append(("Action", wrap_text(_format_action(turn), bold_font, available_width, 1)))
        if turn.veto is not None:
            rows.append(("Vetoed", wrap_text(turn.veto, font, available_width, _MAX_LINES) or ["No reason given."]))
        elif turn.result:
            rows.append(("Result", wrap_text(turn.result, font, available_width, _MAX_LINES)))
        panel = Image.new(
            "RGBA", (self._width, sum(len(lines) for _, lines in rows) * line_height + margin * 3 // 2), _PANEL
        )
        draw, top = ImageDraw.Draw(panel), margin * 3 // 4
        for name, lines in rows:
            if answered or name == "Operator":
                draw.text(
                    (margin, top),
                    name,
                    _ROW_COLOURS.get(name, _MODEL),
                    load_font(self._scale_to_pixels(12), _BOLD),
                )
                for line_index, text in enumerate(lines):
                    draw.text(
                        (indent, top + line_index * line_height), text, _TEXT, bold_font if name == "Action" else font
                    )
            top += len(lines) * line_height
        return panel

    def _render_robot_view_inset(self, view: bytes, turn_index: int) -> Image.Image:
        width, height = (self._scale_to_pixels(length) for length in _INSET_SIZE)
        try:
            with Image.open(BytesIO(view)) as source:
                thumbnail = ImageOps.pad(source.convert("RGB"), (width, height), Image.Resampling.LANCZOS)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise SimError(
                f"The view of turn {turn_index + 1} is not a readable image. Check it against its pin."
            ) from error
        title_height, border = self._scale_to_pixels(_LINE_HEIGHT), self._scale_to_pixels(2)
        inset = Image.new("RGBA", (width + 2 * border, height + title_height + border), _PANEL)
        inset.paste(thumbnail, (border, title_height))
        heading = "Robot's view before acting"
        ImageDraw.Draw(inset).text(
            (3 * border, title_height / 2), heading, _TEXT, load_font(self._scale_to_pixels(11)), anchor="lm"
        )
        return inset

    def _render_text_badge(self, text: str, colour: tuple[int, ...]) -> Image.Image:
        font, margin = load_font(self._scale_to_pixels(_FONT_SIZE), _BOLD), self._scale_to_pixels(_MARGIN)
        text = "".join(wrap_text(text, font, self._width - 4 * margin, 1))
        tag = Image.new(
            "RGBA", (round(font.getlength(text)) + 2 * margin, self._scale_to_pixels(_BAR_HEIGHT - 2)), colour
        )
        ImageDraw.Draw(tag).text((margin, tag.height / 2), text, _TEXT, font, anchor="lm")
        return tag

    def _render_edge_crossing_marker(self, recording: MotionRecording) -> list[Sprite]:
        """Render a dashed line above the edge, a ring where the centre of mass crossed it, and the crossing time."""
        crossing_s = self._events.edge_crossing_s
        if crossing_s is None:
            return []
        path = [
            (snapshot.time_s, *snapshot.centre)
            for snapshots in recording.actions
            for snapshot in snapshots
            if snapshot.time_s and snapshot.centre
        ]
        times, _, ys, zs = np.array(path).T
        y_m, z_m = np.interp(crossing_s, times, ys), np.interp(crossing_s, times, zs)
        *dashes, (x, y, _) = self._camera.project_points(
            np.array([(0, y_m, z) for z in (*_EDGE_DASHES_M, z_m)])
        ).tolist()
        canvas = Image.new("RGBA", (self._camera.width, self._camera.height), (*_ALERT, 0))
        draw, scale = ImageDraw.Draw(canvas), float(self._camera.oversampling)
        stroke, radius = self._scale_to_pixels(2 * scale), self._scale_to_pixels(7 * scale)
        for start, end in list(pairwise(dashes))[::2]:
            draw.line((*start[:2], *end[:2]), _ALERT, stroke)
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), outline=_TEXT, width=stroke)
        canvas = canvas.resize((self._width, self._height), Image.Resampling.BILINEAR)
        bounds = canvas.getbbox() or (0, 0, 1, 1)
        tag = self._render_text_badge(f"Edge crossed at {crossing_s:.2f} s", _ALERT)
        return [
            (canvas.crop(bounds), bounds[:2]),
            (tag, self._compute_text_badge_position(tag, 0, on_left=not self._inset_left)),
        ]
