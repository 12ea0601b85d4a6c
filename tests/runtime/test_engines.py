"""The two engines, the choice between them, and the cache of builds."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from se_core import UserError, pretrained
from se_core.runtime import build_cache
from se_core.runtime.engines import load_engine, say_once
from se_core.runtime.library import CCompiler
from tests.runtime.gate_model import write_gate

SIGNAL = np.random.default_rng(0).normal(0, 0.01, 256 * 20).astype(np.float32)
BUILDING = "Building the native engine"

# Prints the engine's name, a checksum of its output and the heavy modules that were imported.
START = """
import sys, pathlib, numpy
from se_core.runtime.engines import load_engine
engine = load_engine(pathlib.Path(sys.argv[1]))
total = engine.start(0).run(numpy.full(1024, 0.01, "float32")).sum()
heavy = {"onnx", "onnxruntime", "se_core.compiler.program"} & set(sys.modules)
print(engine.name, total, sorted(heavy))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and a process that has said nothing yet."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    say_once.cache_clear()
    return tmp_path / "cache" / "se-core" / "engines"


@pytest.fixture
def gate(tmp_path, cache):
    return write_gate(tmp_path / "gate.onnx")


def start_in_new_process(model):
    command = [sys.executable, "-c", START, model]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def assert_same_as_onnx_runtime(engine, model, signal=SIGNAL):
    expected = load_engine(model, "onnx").start(0.1).run(signal)
    np.testing.assert_allclose(engine.start(0.1).run(signal), expected, atol=1e-7)


@pytest.mark.parametrize(
    "shape",
    [{}, {"hop": 50, "delay": 130}, {"hop": 64, "delay": 16, "inputs": 3, "references": (2, 0)}],
)
def test_native_is_the_default_and_agrees_with_onnx_runtime(shape, cache, tmp_path):
    model = write_gate(tmp_path / "gate.onnx", **shape)
    engine = load_engine(model)
    assert (engine.name, engine.info) == ("native", load_engine(model, "onnx").info)
    signal = SIGNAL[: 12 * engine.info.hop * len(engine.info.inputs)]
    assert_same_as_onnx_runtime(engine, model, signal.reshape(12 * engine.info.hop, -1))


@pytest.mark.parametrize("name", ["native", "onnx"])
def test_sessions(name, gate):
    engine = load_engine(gate, name)
    whole = engine.start(0).run(SIGNAL)
    session, other = engine.start(0), engine.start(1)
    pieces = []
    for piece in np.split(SIGNAL, [256, 256, 512, 1536]):
        pieces.append(session.run(np.frombuffer(piece.tobytes(), np.float32)))  # read-only
        other.run(-piece)
    np.testing.assert_array_equal(np.concatenate(pieces), whole)

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: engine.start(0).run(SIGNAL), range(8)):
            np.testing.assert_array_equal(result, whole)
    for wrong in (SIGNAL[:255], SIGNAL[:256].astype(np.float64), SIGNAL.reshape(-1, 2)):
        with pytest.raises(ValueError, match="Expected float32"):
            session.run(wrong)


def test_denormals_are_flushed_inside_and_nowhere_else(gate):
    session = load_engine(gate).start(floor=1)  # passes its input through
    denormals = np.full(512, 1e-40, np.float32)
    assert not session.run(denormals).any()
    assert (denormals * 2 > denormals).all()
    assert not session.run(denormals[:256]).any()
    assert (denormals * 2 > denormals).all()


def test_a_later_start_builds_nothing_and_imports_nothing_heavy(gate):
    first, later = start_in_new_process(gate), start_in_new_process(gate)
    assert BUILDING in first.stderr
    assert later.stderr == ""
    assert later.stdout.split(maxsplit=2) == [*first.stdout.split()[:2], "[]\n"]


def test_two_first_runs_at_once(gate, cache):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(start_in_new_process, [gate, gate])
    assert first.stdout.split()[:2] == second.stdout.split()[:2]
    assert first.stdout.startswith("native")
    assert [path.suffix for path in cache.iterdir()] == [".so"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:5000], lambda data: data[:5000] + data[5000:][::-1]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_entry_is_built_again(damage, gate, cache, capsys):
    start_in_new_process(gate)  # damaging a library that is loaded here would crash the tests
    [entry] = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert_same_as_onnx_runtime(load_engine(gate, "native"), gate)
    load_engine(gate)
    assert capsys.readouterr().err.count(BUILDING) == 1


def test_a_cache_that_cannot_be_written(gate, tmp_path, capsys):
    (tmp_path / "cache").write_text("a file, since permissions would not stop root")
    assert_same_as_onnx_runtime(load_engine(gate, "native"), gate)
    assert "XDG_CACHE_HOME" in capsys.readouterr().err


def test_the_key_covers_model_generator_compiler_and_processor(tmp_path, monkeypatch):
    compiler = CCompiler()
    keys = [build_cache.key_for(model, compiler) for model in (b"one", b"another")]
    compiler.macros += "#define __A_NEWER_PROCESSOR__ 1\n"
    keys.append(build_cache.key_for(b"one", compiler))
    compiler.command.append("-O1")
    keys.append(build_cache.key_for(b"one", compiler))
    monkeypatch.setattr(build_cache, "GENERATOR", tmp_path)
    for text in ("one", "another"):
        (tmp_path / "vector.h").write_text(text)
        keys.append(build_cache.key_for(b"one", compiler))
    assert len(set(keys)) == 6


def test_a_model_replaced_under_the_same_name_is_built_again(gate):
    load_engine(gate)
    write_gate(gate, threshold=1e-2)
    assert_same_as_onnx_runtime(load_engine(gate), gate)


@pytest.mark.parametrize("cc", ["no-such-compiler", "false", "cc -lno-such-library", 'cc "'])
def test_without_a_working_c_compiler(cc, gate, monkeypatch, capsys):
    monkeypatch.setenv("CC", cc)
    assert [load_engine(gate).name for _ in range(2)] == ["onnx", "onnx"]
    assert capsys.readouterr().err.count("Using ONNX Runtime") == 1
    with pytest.raises(UserError, match="CC"):
        load_engine(gate, "native")


def test_cc_may_hold_a_launcher_and_options(gate, monkeypatch):
    monkeypatch.setenv("CC", "env cc -O1")
    assert_same_as_onnx_runtime(load_engine(gate, "native"), gate)


def test_an_operator_that_the_compiler_lacks(gate, capsys):
    model = onnx.load(gate)
    model.graph.node[-1].output[0] = "linear"
    model.graph.node.append(onnx.helper.make_node("Cos", ["linear"], ["enhanced"], name="bend"))
    onnx.save(model, gate)
    assert load_engine(gate).name == "onnx"
    assert "Cos (node 'bend')" in capsys.readouterr().err
    with pytest.raises(UserError, match="Cos"):
        load_engine(gate, "native")


@pytest.mark.parametrize("engine", [None, "native", "onnx"])
def test_files_that_are_not_models(engine, gate, tmp_path):
    whole, foreign = gate.read_bytes(), onnx.load(gate)
    del foreign.metadata_props[:]
    for data, message in [
        (b"", "not a readable ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not a readable ONNX file"),
        (whole[: len(whole) // 2], "not a readable ONNX file"),
        (foreign.SerializeToString(), "not an se-core model"),
        (whole.replace(b'"hop": 256', b'"hop": 512'), "description calls for"),
    ]:
        (tmp_path / "other.onnx").write_bytes(data)
        with pytest.raises(UserError, match=message):
            load_engine(tmp_path / "other.onnx", engine)


def test_an_unknown_engine(gate):
    with pytest.raises(UserError, match="native or onnx"):
        load_engine(gate, "cuda")


@pytest.mark.slow
@pytest.mark.parametrize("cc", ["gcc", "clang", "gcc -march=x86-64"])
def test_the_shipped_model_with_each_c_compiler(cc, cache, monkeypatch):
    if "x86" in cc and os.uname().machine != "x86_64":
        pytest.skip("needs an x86-64 processor")
    monkeypatch.setenv("CC", cc)
    model = pretrained.locate(pretrained.DEFAULT)
    signal = np.concatenate([10 * SIGNAL, np.zeros(256 * 500, np.float32), SIGNAL])
    signal[1000:1003] = np.nan, np.inf, -1e30
    expected = load_engine(model, "onnx").start(0).run(signal)
    result = load_engine(model, "native").start(0).run(signal)
    assert np.abs(result - expected).max() < 1e-4 * np.abs(expected).max()
