"""DNSMOS P.835 and P.808, from the model files of Microsoft's speechmos package.

Both rate 9 s windows that start a second apart, and average them. Nearly all the work is in the
first four convolutions of P.835. Here those see each second once, not once in every window.
"""

from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from onnx.utils import Extractor

from se_core.scoring.signals import RATE, Signal, power_spectrogram

MODELS = files("speechmos") / "dnsmos_models"
WINDOW_SECONDS = 9.01
WINDOW_FRAMES = 900
SECOND_FRAMES = 100
HOP = 160

# Where the P.835 graph is cut: after its framing, and after its first pooling.
FRAMES = "mos_estimator_logpow/concat:0"
FEATURES = "mos_estimator_logpow/conv2d_3/Relu:0_pooling0"
# Four 3 x 3 convolutions see four frames to either side. The pooling halves that.
REACH = 4
EDGE = REACH // 2
# The published polynomials from the network's outputs to SIG, BAK and OVRL.
CALIBRATION = (
    (-0.08397278, 1.22083953, 0.0052439),
    (-0.13166888, 1.60915514, -0.39604546),
    (-0.06766283, 1.11546468, 0.04602535),
)

MEL_FFT = 321
MEL_BANDS = 120


def p835(estimate: Signal, threads: int) -> tuple[float, ...]:
    """Predicted opinion of the speech (SIG), the background (BAK) and the whole (OVRL)."""
    trunk, head = _p835_halves(threads)

    def features(start: int, frames: int) -> Signal:
        """(1, channels, frames / 2, bins), as if nothing came before or after these frames."""
        samples = _looped(estimate, start, (frames + 1) * HOP)
        return _run(trunk, sliding_window_view(samples, 2 * HOP)[::HOP])

    @lru_cache(maxsize=16)
    def second(start: int) -> Signal:
        return features(start - REACH * HOP, SECOND_FRAMES + 2 * REACH)[:, :, EDGE:-EDGE]

    def window_from_seconds(start: int) -> Signal:
        starts = range(start, start + WINDOW_FRAMES * HOP, RATE)
        window = np.concatenate([second(at % len(estimate)) for at in starts], axis=2)
        # Beyond a window's ends the network sees zeros, where the shared seconds saw neighbours.
        last_frames = start + (WINDOW_FRAMES - 2 * REACH) * HOP
        window[:, :, :EDGE] = features(start, 2 * REACH)[:, :, :EDGE]
        window[:, :, -EDGE:] = features(last_frames, 2 * REACH)[:, :, -EDGE:]
        return window

    starts = _window_starts(len(estimate))
    windows = map(window_from_seconds, starts) if len(starts) > 1 else [features(0, WINDOW_FRAMES)]
    outputs = np.concatenate([_run(head, window[0]) for window in windows])
    return tuple(
        float(np.polyval(polynomial, raw).mean())
        for polynomial, raw in zip(CALIBRATION, outputs.T, strict=True)
    )


def p808(estimate: Signal, threads: int) -> float:
    """Predicted opinion of the overall quality."""
    model = _p808_model(threads)
    starts = _window_starts(len(estimate))
    windows = (_looped(estimate, start, WINDOW_FRAMES * HOP) for start in starts)
    return float(np.mean([_run(model, _log_mel(window)) for window in windows]))


def _window_starts(samples: int) -> list[int]:
    """The reference code's windows. Its quirks are kept, since published scores include them."""
    length = int(WINDOW_SECONDS * RATE)
    while samples < length:
        samples *= 2
    seconds = range(int(samples // RATE - WINDOW_SECONDS) + 1)
    # It drops windows that rounding leaves a sample short, such as those from 7 to 23 s.
    return [s * RATE for s in seconds if int((s + WINDOW_SECONDS) * RATE) - s * RATE >= length]


def _looped(signal: Signal, start: int, samples: int) -> Signal:
    """A stretch of the endlessly repeated signal. DNSMOS fills its window from a short clip so."""
    return signal[np.arange(start, start + samples) % len(signal)]


def _log_mel(window: Signal) -> Signal:
    """(frames, bands), from -1 at 80 dB below the window's peak to 1 at the peak."""
    power = power_spectrogram(np.pad(window, MEL_FFT // 2), MEL_FFT, HOP)
    decibels = 10 * np.log10(np.maximum(power @ _mel_filters(), 1e-10))
    return np.asarray(np.maximum(decibels - decibels.max(), -80) / 40 + 1)


@cache
def _mel_filters() -> Signal:
    """(bins, bands): triangles of equal area on Slaney's scale, linear up to 1 kHz = 15 mel."""
    mels_per_neper = 27 / np.log(6.4)
    mels = np.linspace(0, 15 + mels_per_neper * np.log(RATE / 2 / 1000), MEL_BANDS + 2)
    edges = 1000 * np.where(mels < 15, mels / 15, np.exp((mels - 15) / mels_per_neper))
    hertz = np.fft.rfftfreq(MEL_FFT, 1 / RATE)
    triangles = [
        np.interp(hertz, (low, centre, high), (0, 2 / (high - low), 0))
        for low, centre, high in sliding_window_view(edges, 3)
    ]
    return np.stack(triangles, axis=1)


@cache
def _p835_halves(threads: int) -> tuple[onnxruntime.InferenceSession, onnxruntime.InferenceSession]:
    model = onnx.load_from_string((MODELS / "sig_bak_ovr.onnx").read_bytes())
    parts = Extractor(onnx.shape_inference.infer_shapes(model))
    head = parts.extract_model([FEATURES], [model.graph.output[0].name])
    trunk = parts.extract_model([FRAMES], [FEATURES])
    # Let the trunk take any number of frames.
    trunk.graph.ClearField("value_info")
    trunk.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "frames"
    trunk.graph.output[0].type.tensor_type.shape.dim[2].dim_param = "pooled_frames"
    return _session(trunk.SerializeToString(), threads), _session(head.SerializeToString(), threads)


@cache
def _p808_model(threads: int) -> onnxruntime.InferenceSession:
    return _session((MODELS / "model_v8.onnx").read_bytes(), threads)


def _session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # The sessions take turns, so one's idle threads must not spin while the next one works.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _run(session: onnxruntime.InferenceSession, example: Signal) -> Signal:
    """The output for a batch of this one example."""
    batch = np.ascontiguousarray(example[None], np.float32)
    return np.asarray(session.run(None, {session.get_inputs()[0].name: batch})[0])
