"""An edge and its server, small enough to predict by hand, and the means to run them.

The server sends its second microphone plus an echo of what it sent before. The edge adds half of
what it receives to its first microphone.
"""

import time

import numpy as np
import onnx

from se_core.link.server import Limits
from se_core.model_file import PRESENT, ModelInfo, Port
from se_core.runtime.boosting import server_for
from se_core.runtime.engines import load_engine
from tools.bad_network import in_background

RATE, HOP, DELAY = 16000, 128, 8
TOKEN = "a-token-for-the-tests"

HEAD = '<ir_version: 10, opset_import: ["": 18]>'
SERVER = """
server (float[128, 2] samples, float[1] floor, float[128] state_0)
    => (float[128, 1] enhanced, float[128] sent, float[128] next_state_0)
<int64[1] first = {0}, int64 second = {1}, float half = {0.5}>
{
    enhanced = Gather <axis = 1> (samples, first)
    heard = Gather <axis = 1> (samples, second)
    sent = Add (heard, state_0)
    next_state_0 = Mul (sent, half)
}
"""
EDGE = """
edge (float[128, 2] samples, float[1] floor, float[128] received, float[1] present)
    => (float[128, 1] enhanced)
<int64 first = {0}, int64[1] last = {1}, float half = {0.5}, float zero = {0}>
{
    heard = Gather <axis = 1> (samples, first)
    arrived = Greater (present, half)
    help = Where (arrived, received, zero)
    share = Mul (help, half)
    sum = Add (heard, share)
    enhanced = Unsqueeze (sum, last)
}
"""


def write(path, text, name, id, port):
    model = onnx.parser.parse_model(HEAD + text)
    info = ModelInfo(name, id, RATE, HOP, 0, HOP, ["a", "b"], ["a"], [0], 0, 0, [port])
    onnx.helper.set_model_props(model, info.to_metadata())
    onnx.save(model, path)
    return path


def write_server(path, name="big", id="1234"):
    return write(path, SERVER, name, id, Port("help", [HOP], 8, DELAY, "", ""))


def write_edge(path):
    return write(path, EDGE, "small", "0", Port("help", [HOP], 8, DELAY, PRESENT, "1234"))


def microphones(hops, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, (hops * HOP, 2)).astype(np.float32)


def predicted(noisy):
    """The boosted output for whole hops."""
    output, sent = noisy[:, 0].reshape(-1, HOP).copy(), 0
    for frame, heard in enumerate(noisy[: -DELAY * HOP, 1].reshape(-1, HOP)):
        sent = np.round(heard * 32768) / 32768 + sent / 2
        output[frame + DELAY] += np.round(sent * 128) / 128 / 2
    return output.reshape(-1, 1)


def was_boosted(output, noisy):
    """For each hop."""
    return (output[:, 0] != noisy[:, 0]).reshape(-1, HOP).any(axis=1)


def serving(path, port=0, tls=None, **limits):
    server = server_for(load_engine(path, "onnx"), Limits(**limits))
    return in_background(server.listening("127.0.0.1", port, tls))


def feed_until(stream, boosted):
    """Feed a live stream until ten hops in a row are boosted, or are not. No hop may be held up."""
    run = 0
    for seed in range(5000):
        noisy = microphones(1, seed)
        output = stream.process(noisy)
        assert output.shape == (HOP, 1)
        assert np.abs(output[:, 0] - noisy[:, 0]).max() < 0.31
        run = run + 1 if was_boosted(output, noisy)[0] == boosted else 0
        if run == 10:
            return
        time.sleep(0.004)
    raise AssertionError(f"The stream never got to {boosted=}.")
