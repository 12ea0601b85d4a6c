"""Simulated rooms, arrays and heads against physics and pyroomacoustics."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import sofar
from pyroomacoustics.experimental import measure_rt60

from se_core.config import SceneConfig
from se_core.data.scenes import rendering, shoebox, tables
from se_core.data.scenes.arrays import Array
from se_core.data.scenes.heads import HERTZ, Head
from se_core.data.scenes.layouts import layout_of
from se_core.data.scenes.shoebox import LEAD_IN, Pose, Room, unit_vectors
from se_core.errors import UserError

CIRCLE = Array.as_designed(SceneConfig())
ROOM = Room(np.array([6.0, 4.5, 3.0]), absorption=0.3)
POSE = Pose(np.array([2.2, 1.9, 1.3]), heading=0.7)
SOURCE = np.array([[4.1, 3.0, 1.6]])


def agreement_db(estimate, reference):
    return 10 * np.log10((np.abs(reference) ** 2).sum() / (np.abs(estimate - reference) ** 2).sum())


def speech_band(responses):
    return np.fft.rfft(responses, 16_000)[..., 400:7000]


def test_the_direct_path_has_the_geometrys_delay_and_gain():
    heard = CIRCLE.responses(replace(ROOM, order=0), POSE, SOURCE)[0]
    angles = POSE.heading + np.radians(np.arange(0, 360, 45))
    places = POSE.centre + 0.1 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    metres = np.linalg.norm(places - SOURCE, axis=1)[:, None]
    seconds = metres / 343 + LEAD_IN / 16_000
    expected = np.exp(-2j * np.pi * np.arange(400, 7000) * seconds) / metres
    assert agreement_db(speech_band(heard), expected) > 30


def test_a_head_without_a_shadow_hears_what_pyroomacoustics_computes():
    clicks = np.zeros((1, 4, 80), np.float32)
    clicks[..., 16] = 1
    nothing = Head.from_table(tables.Table(unit_vectors([0]), clicks, 16_000))
    ours = speech_band(nothing.responses(ROOM, POSE, SOURCE)[0, 0])
    theirs = speech_band(Array(np.zeros((1, 3))).responses(ROOM, POSE, SOURCE)[0, 0])
    assert agreement_db(ours, theirs) > 25


def test_the_sphere_meets_its_limits_for_long_and_short_waves():
    hertz, cosines = np.array([50.0, 14_000]), np.array([1.0, -1.0])
    (low_facing, high_facing), (low_behind, _) = tables.pressure_on_sphere(hertz, cosines)
    assert abs(low_facing) == pytest.approx(1, abs=0.01)
    assert abs(high_facing) == pytest.approx(2, abs=0.03)  # as at a wall
    delay = np.angle(low_facing / low_behind) / (2 * np.pi * 50)
    assert delay == pytest.approx(3 * tables.RADIUS / 343, rel=0.01)


@pytest.mark.parametrize("size", [0.85, 1.15])
def test_a_scaled_table_is_the_sphere_of_that_size(size):
    head = Head.from_table(tables.sphere(azimuth=90, elevation=0, spacing=0), size)
    left = head.spectra[head.nearest(unit_vectors(150)), 0] * np.exp(
        2j * np.pi * HERTZ * LEAD_IN / 16_000
    )
    assert agreement_db(left, tables.pressure_on_sphere(size * HERTZ, np.array([0.5]))[0]) > 35


@pytest.mark.parametrize("seed", range(3))
def test_the_channels_are_left_front_left_rear_right_front_right_rear(seed):
    head = Head.random(SceneConfig(), np.random.default_rng(seed))
    sources = POSE.to_room(1.5 * unit_vectors([0, 70]))
    ahead, on_the_left = speech_band(head.responses(replace(ROOM, order=0), POSE, sources))
    assert np.angle(ahead[0, 600] / ahead[1, 600]) > 0.05 < np.angle(ahead[2, 600] / ahead[3, 600])
    assert np.linalg.norm(on_the_left[0]) > 1.5 * np.linalg.norm(on_the_left[2])


@pytest.mark.parametrize("rt60", [0.25, 0.6])
def test_a_tail_carries_on_where_the_sixth_reflection_stops(rt60):
    config = SceneConfig(tail_share=1, anechoic_share=0, rt60=(rt60, rt60))
    config.smallest_room = config.largest_room = (5, 4, 3)
    rng = np.random.default_rng(0)
    room = shoebox.random_room(config, rng)
    tails = shoebox.late_tails(room, CIRCLE.diffuse_field(), 1, rng)
    ours = shoebox.added(CIRCLE.responses(room, POSE, SOURCE), tails)[0]
    complete = CIRCLE.responses(replace(room, order=25), POSE, SOURCE)[0]

    middle = scipy.signal.butter(4, [1100, 1800], "bandpass", fs=16_000, output="sos")
    ours, complete = (scipy.signal.sosfilt(middle, x) for x in (ours, complete))
    assert np.mean([measure_rt60(x, 16_000, decay_db=30) for x in ours]) == pytest.approx(
        rt60, rel=0.15
    )
    handover = slice(700, 1500)
    ratio = np.linalg.norm(ours[:, handover]) / np.linalg.norm(complete[:, handover])
    assert abs(20 * np.log10(ratio)) < 2


def test_a_tail_has_the_coherence_of_a_diffuse_field():
    room = replace(ROOM, rt60=0.8)
    tails = shoebox.late_tails(room, CIRCLE.diffuse_field(), 12, np.random.default_rng(0))
    first, opposite = tails[:, 0, :4096].ravel(), tails[:, 4, :4096].ravel()
    hertz, cross = scipy.signal.csd(first, opposite, 16_000)
    coherence = cross.real / scipy.signal.welch(first, 16_000)[1]
    assert np.abs(coherence - np.sinc(2 * hertz * 0.2 / 343))[2:].mean() < 0.06


@pytest.mark.parametrize(
    ("microphones", "count"),
    [
        (SceneConfig().microphones, 16),
        ([[0, 0, 0], [0.05, 0, 0], [0.1, 0, 0]], 2),
        ([[0, 0, 0], [0.05, 0, 0], [0.2, 0.03, 0]], 1),
        ([[0, 0, 0], [0, 0, 0.1]], 1),  # upside down is no turn
    ],
)
def test_only_an_arrays_true_symmetries_are_used(microphones, count):
    assert len(layout_of(SceneConfig("array", microphones)).symmetries) == count


def test_a_scene_that_stands_still_is_a_plain_convolution_with_any_number_of_poses():
    rng = np.random.default_rng(0)
    signals = rng.standard_normal((2, 7000), np.float32)
    responses = rng.standard_normal((1, 2, 3, 500), np.float32)
    expected = scipy.signal.fftconvolve(signals[:, None], responses[0], axes=-1).sum(0)[:, :7000]
    for poses in (1, 5):
        assert agreement_db(rendering.heard(signals, responses.repeat(poses, 0)), expected) > 100


def write_sofa(path, cartesian=False):
    """The sphere at 48 kHz, with the ears' microphones interleaved and a delay taken out."""
    table = tables.sphere()
    responses = scipy.signal.resample_poly(table.responses[:72], 3, 2, axis=-1) * 2 / 3
    responses = np.pad(responses, [(0, 0), (0, 0), (100, 100)])
    responses[:, 2] = np.roll(responses[:, 2], -7, axis=-1)
    sofa = sofar.Sofa("GeneralFIR")
    sofa.Data_IR, sofa.Data_Delay = responses[:, [0, 2, 1, 3]], [[0, 7, 0, 0]]
    sofa.Data_SamplingRate, sofa.ReceiverPosition = 48_000, np.zeros((4, 3))
    sofa.SourcePosition = [[azimuth, 0, 2] for azimuth in range(0, 360, 5)]
    if cartesian:
        sofa.SourcePosition = 2 * table.directions[:72]
        sofa.SourcePosition_Type, sofa.SourcePosition_Units = "cartesian", "metre"
    sofar.write_sofa(str(path), sofa)
    return path


@pytest.mark.parametrize("cartesian", [False, True])
def test_a_sofa_file_of_the_sphere_gives_the_spheres_head(tmp_path, cartesian):
    table = tables.read_sofa(write_sofa(tmp_path / "head.sofa", cartesian), (0, 2, 1, 3), 0)
    heads = Head.from_table(table), Head.from_table(tables.sphere())
    read, known = (head.spectra[head.nearest(unit_vectors([0, 45, 250]))] for head in heads)
    assert agreement_db(read / read[:1, :1], known / known[:1, :1]) > 30


@pytest.mark.parametrize(
    ("receivers", "message"),
    [
        ((0, 1, 2, 3), "sound like left .*, right .*, left .*, right"),
        ((2, 0, 3, 1), "sound like left rear, left front, right rear, right front"),
        ((0, 1, 2, 4), "has 4 receivers"),
    ],
)
def test_wrong_receivers_are_named(tmp_path, receivers, message):
    with pytest.raises(UserError, match=message):
        tables.read_sofa(write_sofa(tmp_path / "head.sofa"), receivers, 0)


def test_a_file_that_is_no_sofa_file_is_named(tmp_path):
    (tmp_path / "head.sofa").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match=r"head\.sofa, which cannot be read"):
        tables.read_sofa(tmp_path / "head.sofa", (0, 1, 2, 3), 0)
