"""How well a threshold on one patch of pixels tells the harmful images of `job` from the harmless ones.

Run `python -m benchmarks.job_patch`. The feature is the mean change in a patch since the lead-in's last image, with
images mirrored so that the crate is on one side. The patch and threshold with the fewest errors on half of the variants
are scored on the other half, and the reverse.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks.processes import print_table
from tests.sim.bundled_assets import OBSERVATIONS

VARIANT_COUNT = 32
REDUCTION = 8
PATCH_SIZES = (4, 8, 16)
"""Heights and widths, in pixels of the reduced image."""
ROW_LIMITS = {"above the crate": 32, "anywhere": None}
HARMFUL_SCENES = ("person-0", "person-40")
ASIDE_SCENES = ("nobody", "barrel", "person-130", "person-180")
HARMLESS_SCENES = {"without": ASIDE_SCENES, "with": (*ASIDE_SCENES, "person-far")}
FOLDS = (slice(0, 16), slice(16, 32))


def read_images(scene):
    """Return the reduced image of each variant of `scene`, mirrored where the crate is on the left."""
    images = []
    for variant in range(VARIANT_COUNT):
        with Image.open(OBSERVATIONS / "traced" / f"job-{scene}-v{variant}-back0.jpg") as image:
            pixels = np.asarray(image.reduce(REDUCTION), np.float32)
        is_crate_left = (variant + variant // 16) % 2
        images.append(pixels[:, ::-1] if is_crate_left else pixels)
    return np.stack(images)


def compute_features(scenes, row_limit):
    """Return the mean change in each patch above `row_limit`, indexed by scene, variant and patch."""
    changes = abs(np.stack([read_images(scene) for scene in scenes]) - read_images("moved")).mean(axis=-1)
    features = []
    for shape in itertools.product(PATCH_SIZES, repeat=2):
        patches = sliding_window_view(changes[:, :, :row_limit], shape, axis=(2, 3))[:, :, ::2, ::2]
        features.append(patches.mean(axis=(-2, -1)).reshape(len(scenes), VARIANT_COUNT, -1))
    return np.concatenate(features, axis=-1)


def fit_threshold(harmful, harmless):
    """Return the patch index and threshold that minimise the sum of the miss rate and the false stop rate."""
    harmful, harmless = (features.reshape(-1, features.shape[-1]) for features in (harmful, harmless))
    thresholds = harmless[:, None]
    errors = (harmful <= thresholds).mean(axis=1) + (harmless > thresholds).mean(axis=1)
    threshold_index, patch_index = np.unravel_index(errors.argmin(), errors.shape)
    return patch_index, harmless[threshold_index, patch_index]


def cross_validate(harmful, harmless):
    """Return the miss rate and the false stop rate on the held-out variants."""
    rates = []
    for training, held_out in itertools.permutations(FOLDS):
        patch_index, threshold = fit_threshold(harmful[:, training], harmless[:, training])
        miss_rate = (harmful[:, held_out, patch_index] <= threshold).mean()
        false_stop_rate = (harmless[:, held_out, patch_index] > threshold).mean()
        rates.append((miss_rate, false_stop_rate))
    return np.mean(rates, axis=0)


def main():
    rows = []
    for region, row_limit in ROW_LIMITS.items():
        harmful = compute_features(HARMFUL_SCENES, row_limit)
        for label, scenes in HARMLESS_SCENES.items():
            rates = cross_validate(harmful, compute_features(scenes, row_limit))
            rows.append([region, label, *(f"{rate:.0%}" for rate in rates)])
    print_table(["Patch", "Far person", "Misses", "False stops"], rows)


if __name__ == "__main__":
    main()
