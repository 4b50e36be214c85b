import pytest

from canitrace.app.libraries import is_shrunk
from canitrace.app.rules.speed import fastest, pace
from canitrace.probe.contract import ModelKind, ModelSource
from tests.support.speeds import speed

SHAKY = [0.004, 0.005, 0.005, 0.008, 0.008, 0.008, 0.008, 0.010, 0.020, 0.020, 0.040]


def test_a_speed_gives_ratios_with_their_spread():
    steady = speed(0.004, peaks=(9_000_000, 2_000_000, 8_000_000))
    assert steady.cells == [
        "2.50x (2.50x to 2.50x)",
        "4.00 ms ±0%",
        "10.0 ms ±0%",
        "250 ms",
        "1.50 s",
        "2.0 MB, 0.25x eager's",
    ]
    assert speed(SHAKY).summary == "1.25x (0.50x to 2.00x) eager's speed. The noise exceeds the difference."
    assert (steady.noisy, speed(0.0099).noisy, speed(0.02).noisy) == (False, True, False)
    assert speed(0.004, peaks=(0, 4096, 8192)).memory_ratio is None


@pytest.mark.parametrize("rounds", [[0.0] * 11, [-1.0] * 11, [1e300] * 11, [0.1], []])
def test_figures_that_no_clock_gives_are_no_speed(rounds):
    assert speed(rounds) is None


@pytest.mark.parametrize(
    ("speeds", "winner", "words"),
    [
        ({"onnx": speed(0.002), "export": speed(SHAKY)}, "onnx", "onnx is both right and fastest, at 5.00x"),
        ({"onnx": speed(0.006), "export": speed(SHAKY)}, None, "the difference between onnx and export."),
        ({"export": speed(SHAKY)}, None, "the difference between export and eager."),
        ({"export": speed(0.02)}, None, "Eager is faster"),
        ({"onnx": speed(0.002, shrunk=True)}, None, "The model was shrunk"),
        # Only its eager was slow.
        ({"onnx": speed(0.005, (0.05,) * 11), "fx": speed(0.004)}, None, "between onnx and fx."),
    ],
)
def test_a_winner_is_named_only_beyond_the_noise_and_never_for_a_shrunk_model(speeds, winner, words):
    named, said = fastest(speeds)
    assert (named, words in said) == (winner, True), said


@pytest.mark.parametrize(
    ("after", "expected", "words"),
    [
        (speed(0.008), "slower", "A call takes 2.00x as long (2.00x to 2.00x)."),
        (speed(0.002), "faster", "0.50x as long"),
        (speed(0.0042), "within_noise", "The noise exceeds the difference."),
        (speed(0.008, shrunk=True), "shrunk", "The model was shrunk"),
        (speed(0.008, (0.02,) * 11), "slower", "Eager's takes 2.00x as long"),
        (speed(0.008, (0.02,) * 11, host="other"), "within_noise", "On another machine"),
        (speed(0.008, host="other"), "slower", "as a share of eager's, a call takes 2.00x"),
    ],
)
def test_two_releases_are_compared_by_time_on_one_machine_and_by_ratio_on_two(after, expected, words):
    found, _, said = pace(speed(0.004), after)
    assert (found, words in said) == (expected, True), said


def test_a_model_is_shrunk_where_canitrace_chose_its_size():
    sources = [
        ModelSource(ModelKind.ARCHITECTURE),
        ModelSource(ModelKind.SCRIPT, library="diffusers"),
        ModelSource(ModelKind.HUB, real_weights=True),
        ModelSource(ModelKind.SCRIPT, library="timm"),
        ModelSource(ModelKind.SCRIPT),
    ]
    assert list(map(is_shrunk, sources)) == [True, True, False, False, False]
