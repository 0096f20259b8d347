"""Encoding of frames as MP4 or GIF, verified by decoding the result."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import imageio_ffmpeg

from rooftop_sim.errors import SimError
from rooftop_sim.physics import FRAME_RATE_HZ

VideoFormat = Literal["mp4", "gif"]

_MAX_REASON_CHARACTERS = 600
_GIF_FRAME_STRIDE = 2
_FORMATS = {
    "mp4": (
        ("libx264", "yuv420p"),
        "-vf scale=out_color_matrix=bt709 -preset superfast -crf 25 -g 600 -colorspace bt709 -color_primaries bt709 "
        "-color_trc iec61966-2-1 -movflags +faststart",
    ),
    "gif": (
        ("gif", "pal8"),
        f"-lavfi framestep={_GIF_FRAME_STRIDE},split[a][b];[a]palettegen[p];"
        "[b][p]paletteuse=dither=bayer:bayer_scale=4:diff_mode=rectangle",
    ),
}
_ADVICE = (
    "Point IMAGEIO_FFMPEG_EXE at an FFmpeg with libx264, or reinstall imageio-ffmpeg. "
    "If the temporary directory is full, set TMPDIR."
)


def encode_video(frames: Iterable[bytes], frame_count: int, width_px: int, height_px: int, kind: VideoFormat) -> bytes:
    """Encode `frame_count` RGB `frames` in the format `kind`. A GIF keeps every second frame."""
    (codec, pixel_format), options = _FORMATS[kind]
    arguments = (
        f"-y -v error -f rawvideo -s {width_px}x{height_px} -pix_fmt rgb24 -r {FRAME_RATE_HZ} -i - "
        f"-an -vcodec {codec} -pix_fmt {pixel_format} {options} -threads 1 -filter_threads 1 -f {kind}"
    )
    try:
        with _open_temporary_path() as path:
            _run_ffmpeg([*arguments.split(), str(path)], frames)
            verify_frame_count(path, -(-frame_count // _GIF_FRAME_STRIDE) if kind == "gif" else frame_count)
            return path.read_bytes()
    except (OSError, RuntimeError) as error:
        raise SimError(f"FFmpeg cannot make the video: {str(error).strip().splitlines()[0]}. {_ADVICE}") from error


def _run_ffmpeg(arguments: list[str], frames: Iterable[bytes]) -> None:
    """Pipe `frames` to FFmpeg. If it fails, raise `SimError` with its error output."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *arguments]
    pipe = subprocess.PIPE
    with (
        # In its own session, FFmpeg does not get the terminal's Ctrl-C. It ends when its input is closed.
        subprocess.Popen(
            command, stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, start_new_session=True
        ) as process,
        ThreadPoolExecutor(1) as executor,
    ):
        assert process.stdin and process.stderr
        error_output = executor.submit(process.stderr.read)
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.writelines(frames)
    lines = dict.fromkeys(error_output.result().decode(errors="replace").splitlines())
    reason = "".join(filter(str.isprintable, "; ".join(filter(None, lines))))[:_MAX_REASON_CHARACTERS]
    if process.returncode:
        quoted = f': "{reason}"' if reason else ""
        raise SimError(f"FFmpeg cannot make the video, and exited with status {process.returncode}{quoted}. {_ADVICE}")


def verify_frame_count(path: Path, expected_count: int) -> None:
    """Raise `SimError` unless `path` decodes to `expected_count` frames. FFmpeg can exit with 0 on a full disk."""
    try:
        actual_count, _ = imageio_ffmpeg.count_frames_and_secs(str(path))
    except OSError, RuntimeError:
        actual_count = 0
    if actual_count != expected_count:
        raise SimError(
            f"The video from FFmpeg reads back with {actual_count} of its {expected_count} frames. {_ADVICE}"
        )


@contextlib.contextmanager
def _open_temporary_path() -> Iterator[Path]:
    """Yield a temporary path. On Linux it refers to an unnamed file, so a killed process leaves nothing behind."""
    if sys.platform == "linux":
        with tempfile.TemporaryFile() as file:
            yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory(prefix="rooftop-") as directory:
            yield Path(directory, "video")
