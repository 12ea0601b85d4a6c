import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from se_core import UserError
from tests.runtime.gate_model import THRESHOLD, load_gate
from tests.runtime.signals import agreement_db, band, level_db, noise

RATES = [8000, 11025, 16000, 22050, 32000, 44100, 48000, 96000, 176400, 192000]
SHAPES = {
    "mono": {},
    "short hop": {"hop": 32, "delay": 80},
    "binaural": {"inputs": 4, "references": (0, 2)},
    "circle": {"inputs": 8, "references": (3,)},
}


@pytest.fixture(scope="module")
def gates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gates")
    return {name: load_gate(folder, **shape) for name, shape in SHAPES.items()}


@pytest.fixture
def gate(gates):
    return gates["mono"]


def in_blocks(stream, signal, size):
    blocks = [stream.process(signal[start : start + size]) for start in range(0, len(signal), size)]
    return np.concatenate([*blocks, stream.flush()])


def test_the_result_is_the_models_with_its_delay_removed(gate):
    signal = noise(2560, level=0.01)
    level, expected = 0, []
    for hop in signal.reshape(-1, 256):
        level = (level + np.mean(hop**2)) / 2
        expected.append(hop * level / (level + THRESHOLD))
    np.testing.assert_allclose(gate.enhance(signal, 16000), np.concatenate(expected), atol=1e-7)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    model=st.sampled_from(list(SHAPES)),
    rate=st.just(16000) | st.sampled_from(RATES) | st.integers(8000, 192000),
    sizes=st.lists(
        st.sampled_from([0, 1, 256, 512]) | st.integers(0, 3000), min_size=1, max_size=12
    ),
    channel_shape=st.sampled_from([(), (1,), (2,), (3,)]),
)
def test_any_split_equals_the_whole_within_the_stated_latency(
    gates, model, rate, sizes, channel_shape
):
    enhancer = gates[model]
    inputs = len(enhancer.info.inputs)
    signal = noise(sum(sizes), *(channel_shape if inputs == 1 else [inputs]), level=0.01)
    stream, pieces, taken = enhancer.stream(rate), [], 0
    latency = stream.latency
    for size in sizes:
        pieces.append(stream.process(signal[taken : taken + size]))
        taken += size
        assert taken - latency * rate <= sum(map(len, pieces)) <= taken
    whole = enhancer.enhance(signal, rate)
    assert whole.dtype == np.float32
    assert whole.shape == (signal.shape if inputs == 1 else (taken, len(enhancer.info.outputs)))
    np.testing.assert_allclose(np.concatenate([*pieces, stream.flush()]), whole, atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        lambda block: block.astype(np.float64),
        lambda block: np.stack([block, block], 1)[:, 0],
        lambda block: np.frombuffer(block.tobytes(), np.float32),
        lambda block: block.astype(">f4"),
        lambda block: block.tolist(),
    ],
    ids=["float64", "strided", "read-only", "big-endian", "list"],
)
def test_steady_hops_may_come_in_any_form(gate, form):
    signal, stream = noise(2048), gate.stream(16000)
    hops = [form(hop) if index % 3 == 2 else hop for index, hop in enumerate(np.split(signal, 8))]
    output = np.concatenate([*map(stream.process, hops), stream.flush()])
    np.testing.assert_array_equal(output, gate.enhance(signal, 16000))


@pytest.mark.parametrize("rate", [16000, 48000])
def test_the_caller_may_reuse_its_buffer(gate, rate):
    signal, stream, buffer, pieces = noise(5000), gate.stream(rate), np.empty(100, np.float32), []
    for block in np.split(signal, 50):
        buffer[:] = block
        pieces.append(stream.process(buffer))
    output = np.concatenate([*pieces, stream.flush()])
    np.testing.assert_allclose(output, gate.enhance(signal, rate), atol=1e-6)


@pytest.mark.parametrize("rate", [*RATES, 44101, 16001])
@pytest.mark.parametrize("model", ["mono", "short hop", "binaural"])
def test_a_limit_of_zero_returns_the_whole_band_aligned(tmp_path, model, rate):
    enhancer = load_gate(tmp_path, limit_db=0, **SHAPES[model])
    signal = noise(rate // 8, 4, level=0.001)
    expected = signal[:, [0, 2]] if model == "binaural" else signal
    assert agreement_db(enhancer.enhance(signal, rate), expected) > 100


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
@pytest.mark.parametrize("channels", [1, 2])
def test_the_limit_caps_the_suppression(tmp_path, rate, channels):
    hiss = noise(rate // 2, channels, level=1e-4)
    assert agreement_db(load_gate(tmp_path, 12).enhance(hiss, rate), hiss * 10 ** (-12 / 20)) > 50
    assert level_db(load_gate(tmp_path).enhance(hiss, rate)) < level_db(hiss) - 60


@pytest.mark.parametrize("level", [0.003, 0.015, 0.3])
def test_the_band_above_the_model_follows_its_suppression(gate, level):
    signal = noise(48000, level=level)
    output = gate.enhance(signal, 48000)
    low, high = (
        level_db(band(output, 48000, *edges)) - level_db(band(signal, 48000, *edges))
        for edges in [(4000, 7000), (8000, 24000)]
    )
    assert high == pytest.approx(low, abs=0.3)


@pytest.mark.parametrize("rate", [16000, 44100])
def test_interleaved_streams_and_threads_do_not_interact(gate, rate):
    signals = [noise(8192, level=level, seed=seed) for seed, level in enumerate([0.003, 0.01, 0.3])]
    alone = [in_blocks(gate.stream(rate), signal, 256) for signal in signals]

    streams = [gate.stream(rate) for _ in signals]
    turns = [
        [stream.process(block) for stream, block in zip(streams, blocks, strict=True)]
        for blocks in np.split(np.stack(signals), 32, axis=1)
    ]
    turns.append([stream.flush() for stream in streams])
    np.testing.assert_array_equal(np.concatenate(turns, axis=1), alone)

    with ThreadPoolExecutor(3) as pool:
        threaded = list(pool.map(lambda signal: in_blocks(gate.stream(rate), signal, 256), signals))
    np.testing.assert_array_equal(threaded, alone)


@pytest.mark.parametrize("ending", ["flush", "reset"])
def test_a_stream_starts_afresh_after_its_end(gate, ending):
    stream = gate.stream(48000)
    stream.process(noise(3000, 2, level=0.5))
    getattr(stream, ending)()
    assert len(stream.flush()) == 0
    signal = noise(3000, level=0.01)
    np.testing.assert_array_equal(in_blocks(stream, signal, 3000), gate.enhance(signal, 48000))


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30, 1e300])
def test_a_sample_that_is_no_sound_counts_as_zero(gate, rate, bad):
    signal = noise(4000, 2).astype(np.float64)
    signal[1000, 0] = 0
    expected = gate.enhance(signal, rate)
    signal[1000, 0] = bad
    np.testing.assert_array_equal(gate.enhance(signal, rate), expected)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("shape", [(0,), (1,), (100,), (5000,), (5000, 2)])
def test_silence_of_any_length_stays_silence(gate, rate, shape):
    np.testing.assert_array_equal(gate.enhance(np.zeros(shape), rate), np.zeros(shape))


def test_floats_beyond_full_scale_are_not_clipped(gate):
    signal = noise(4800, level=30)
    assert agreement_db(gate.enhance(signal, 48000)[1000:], signal[1000:]) > 60


@pytest.mark.parametrize(
    ("audio", "rate", "reason"),
    [
        (np.zeros(1000, np.int16), 16000, "int16.*32768"),
        (np.zeros(1000, complex), 16000, "complex128"),
        (np.zeros((2, 1000)), 16000, r"\(2, 1000\).*audio\.T"),
        (np.zeros((1, 1000)), 16000, r"audio\.T"),
        (np.zeros((10, 2, 2)), 16000, r"\(10, 2, 2\)"),
        (np.zeros(1000), 16, "rate of 16 Hz"),
        (np.zeros(1000), 10**9, "8000 to 192000"),
        (np.zeros(1000), 44100.5, "whole number"),
        (16000, np.zeros(1000), "whole number"),
    ],
)
def test_wrong_input_is_refused_with_the_reason(gate, audio, rate, reason):
    with pytest.raises(UserError, match=reason):
        gate.enhance(audio, rate)


def test_an_array_model_names_the_channels_that_it_needs(gates):
    with pytest.raises(UserError, match=r"has 2 channels, and gate takes 4 \(in0, in1, in2, in3\)"):
        gates["binaural"].enhance(np.zeros((1000, 2)), 16000)


def test_a_refused_block_leaves_the_stream_as_it_was(gate):
    signal, stream = noise(2000, 2), gate.stream(16000)
    start = stream.process(signal[:700])
    with pytest.raises(UserError, match=r"shape \(256,\).*began with \(samples, 2\)"):
        stream.process(noise(256))
    output = np.concatenate([start, in_blocks(stream, signal[700:], 1300)])
    np.testing.assert_allclose(output, gate.enhance(signal, 16000), atol=1e-6)


@pytest.mark.parametrize("limit_db", [-12, np.nan])
def test_a_limit_below_zero_is_refused(tmp_path, limit_db):
    with pytest.raises(UserError, match="from 0 up"):
        load_gate(tmp_path, limit_db)


def test_importing_the_enhancer_loads_no_heavy_library():
    code = "import sys, se_core.runtime.batch; from se_core import Enhancer; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "av", "sounddevice", "onnx", "onnxruntime", "rich"} & set(modules)
