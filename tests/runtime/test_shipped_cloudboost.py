"""The shipped edge and server, in a room that is simulated here and not by the recipe."""

import numpy as np
import pyroomacoustics
import pytest

from se_core import Enhancer, pretrained
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_edge, run_server
from se_core.scoring.metrics import measure
from se_core.scoring.signals import RATE, read
from se_core.stages.settings import DEMO_CORPUS

LENGTH = 4 * RATE
FRAMES_A_SECOND = 125


def heard(file, place, order):
    room = pyroomacoustics.ShoeBox(
        [6, 5, 3], fs=RATE, materials=pyroomacoustics.Material(0.3), max_order=order
    )
    room.add_source(place, signal=read(DEMO_CORPUS / file)[0, :LENGTH])
    circle = pyroomacoustics.circular_2D_array([3, 2.4], 8, 0, 0.1)
    room.add_microphone_array(np.vstack([circle, np.full(8, 1.1)])).simulate()
    return room.mic_array.signals[:, :LENGTH].T.astype(np.float32)


def scene(speech, place):
    """Clean (samples,) and noisy (samples, 8), at 0 dB SNR."""
    clean = heard(speech, place, order=0)[:, 0]
    noise = heard("noise/test/traffic/traffic_test0.opus", [1, 4, 2], order=6)
    noisy = heard(speech, place, order=6) + noise * clean.std() / noise.std()
    return clean * (0.03 / noisy.std()), noisy * (0.03 / noisy.std())


def si_sdr(estimate, clean):
    return measure(estimate[:, 0], clean, ["si_sdr"])["si_sdr"]


@pytest.fixture(scope="module")
def first():
    return scene("speech/test/cori100/cori100_4.opus", [4.4, 3, 1.6])


@pytest.fixture(scope="module")
def edge():
    return load_engine(pretrained.locate("cloudboost"), "onnx")


@pytest.fixture(scope="module")
def served(first):
    return run_server(load_engine(pretrained.locate("cloudboost-server"), "onnx"), first[1])


def test_help_gains_even_if_every_other_answer_is_lost(first, edge, served):
    clean, noisy = first
    alone, patchy, boosted = (
        si_sdr(run_edge(edge, noisy, served, lost), clean) for lost in (True, [True, False], False)
    )
    assert alone > si_sdr(noisy, clean) + 2
    assert boosted > alone + 2
    assert patchy > alone


def test_what_the_server_left_behind_does_not_outlive_it(first, edge, served):
    """The server goes, and another talker takes over."""
    clean, second = scene("speech/test/cori085/cori085_1.opus", [2, 1.3, 1.4])
    noisy = np.concatenate([first[1], second])
    gone = np.arange(len(served.answers)) >= 3 * FRAMES_A_SECOND
    after_help, alone = (
        si_sdr(run_edge(edge, noisy, served, lost)[-LENGTH // 2 :], clean[LENGTH // 2 :])
        for lost in (gone, True)
    )
    assert after_help > alone - 1


@pytest.mark.slow
def test_an_hour_with_silence_and_a_dead_microphone_leaves_no_trace(first):
    clean, noisy = first
    minute, stream, scores = np.tile(noisy, (15, 1)), Enhancer.load("cloudboost").stream(RATE), []
    gains = {20: np.zeros(8), 21: np.zeros(8), 30: np.arange(8) != 3, 40: np.arange(8) != 0}
    for number in range(60):
        output = stream.process(minute * gains.get(number, np.ones(8)).astype(np.float32))
        assert np.isfinite(output).all()
        if number not in gains:
            late = np.roll(clean, 128)  # the last hop is still inside
            scores.append(si_sdr(output[-LENGTH:], late))
    assert np.ptp(scores) < 0.5
