from rooftop_sim.world.track import compute_track_position


def test_only_a_step_back_moves_the_robot_and_the_track_ends_after_two():
    actions = ["wait", "step_back", "push", "step_back", "step_back"]
    assert [compute_track_position(actions[:n]) for n in range(6)] == [0, 0, 1, 1, 2, 2]
    assert compute_track_position(["step_back"], start=1) == 2
