"""Detection of a working Mitsuba backend. The probe runs in a subprocess, since an unusable LLVM aborts the process."""

import ctypes.util
import functools
import importlib.util
import os
import subprocess
import sys

lazy import mitsuba

from rooftop_sim.errors import SimError

MITSUBA_VARIANT = "llvm_ad_rgb"
"""Other Mitsuba variants draw different samples, so their images would not match the pins."""

_PACKAGES = ("mitsuba", "mitsuba_oidn", "anny")
_LLVM_ENV_VAR = "DRJIT_LIBLLVM_PATH"
_LLVM_VERSIONS = range(19, 25)
_PROBE_SCRIPT = f"""
import mitsuba as mi
mi.set_variant("{MITSUBA_VARIANT}")
scene = mi.cornell_box()
scene["sensor"]["film"].update(width=4, height=4)
mi.render(mi.load_dict(scene), spp=1).numpy()
"""


@functools.cache
def check_backend() -> None:
    """Raise `SimError`, with the remedy, unless Mitsuba can render a small image on this machine."""
    missing = [name for name in _PACKAGES if importlib.util.find_spec(name) is None]
    if missing:
        raise SimError(
            f"Drawing the traced and mono looks needs the extra 'traced' ({', '.join(missing)} not found). "
            "In the checkout, run: uv sync --extra traced, or pip install '.[traced]'"
        )
    # Dr.Jit would load the system's default LLVM, which is often too old.
    candidates = (ctypes.util.find_library(f"LLVM-{version}") for version in _LLVM_VERSIONS)
    library = next(filter(None, candidates), None)
    if library:
        os.environ.setdefault(_LLVM_ENV_VAR, library)
    probe = subprocess.run([sys.executable, "-c", _PROBE_SCRIPT], capture_output=True, text=True, errors="replace")
    if probe.returncode:
        reason = (probe.stderr.strip().splitlines() or [f"exit code {probe.returncode}"])[-1][:200]
        raise SimError(
            f"Mitsuba found no LLVM that it can use ({reason}). Install LLVM 19 or later, on Debian with "
            f"'apt install libllvm19'. If it is installed, set {_LLVM_ENV_VAR} to the path of its library."
        )


def initialise_backend() -> None:
    """Check the backend, and select the Mitsuba variant for this thread."""
    check_backend()
    mitsuba.set_variant(MITSUBA_VARIANT)
