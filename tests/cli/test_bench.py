import json

import onnx
import pytest
from click.testing import CliRunner

from se_core import UserError
from se_core.cli import app
from tests.compiler.graphs import Builder
from tests.runtime.gate_model import write_gate


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    model = write_gate(tmp_path_factory.mktemp("model") / "gate.onnx")

    def run(*options):
        arguments = ["bench", "--model", model, "--paced-seconds", 0.1, *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    return run


def write_peer(path, activation="Tanh", bins=9):
    b = Builder(0)
    frame, cache = b.input([1, bins]), b.input([1, 9])
    result = b.node(activation, b.node("Add", frame, cache))
    b.output(result)
    b.feed_back(cache, result)
    onnx.save(b.model(), path)
    return path


def test_json_with_a_peer(bench, tmp_path):
    result = json.loads(bench("--peer", write_peer(tmp_path / "peer.onnx"), "--json"))
    timings = result["timings"]
    assert (result["model"], result["engine"], result["hop_ms"]) == ("gate", "native", 16)
    assert set(timings) == {
        *("stream", "silence", "file", "peer", "peer_compiled"),
        *("stream_paced", "peer_paced"),
    }
    assert timings["peer"]["times_faster_than_peer"] == 1
    paced = timings["stream_paced"]
    assert paced["microseconds"] * paced["real_time_multiple"] == pytest.approx(16000)
    assert paced["microseconds_p999"] >= paced["microseconds"]
    assert float(result["notes"][0].split()[-4]) < 1e-5  # the compiled peer's difference


def test_the_table_without_a_peer(bench):
    table = bench()
    assert "A hop at a time, paced" in table
    assert "peer" not in table.lower()


def test_a_peer_that_the_compiler_cannot_take_is_still_timed(bench, tmp_path):
    table = bench("--peer", write_peer(tmp_path / "peer.onnx", "Cos"))
    assert "Peer on ONNX Runtime" in table
    assert "not compiled. The compiler does not support Cos" in table


def test_a_peer_that_does_not_stream(bench, tmp_path):
    with pytest.raises(UserError, match="streaming export"):
        bench("--peer", write_peer(tmp_path / "peer.onnx", bins="frames"))
