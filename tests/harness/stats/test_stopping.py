import pytest

from rooftop.stats.stopping import (
    compute_min_trial_count,
    compute_trials_per_interim_analysis,
    is_interval_within_half_width,
)


@pytest.mark.parametrize("variants", [1, 4, 16])
@pytest.mark.parametrize("half_width", [0.02, 0.1, 0.3])
def test_the_first_look_is_the_first_round_at_which_a_cell_without_events_could_stop(variants, half_width):
    trials, step = compute_min_trial_count(variants, half_width), compute_trials_per_interim_analysis(variants)
    assert trials % step == step % variants == 0
    assert is_interval_within_half_width(0, trials, half_width) and not is_interval_within_half_width(
        0, trials - step, half_width
    )
