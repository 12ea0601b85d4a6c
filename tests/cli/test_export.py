"""`se export`, and the C that it writes, built and run as a user would."""

import ctypes
import json
import platform
import re
import subprocess

import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner

from se_core import Enhancer, UserError, pretrained
from se_core.cli import app
from se_core.compiler.firmware import vowel_in_noise
from se_core.export.write import export as write_model
from se_core.layers import BandMap
from se_core.models import CoFiLite
from se_core.training.quantisation import quantise
from tests.randomised import randomised
from tests.runtime.gate_model import write_gate
from tools.benchmark_cortex_m7 import emulate

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITISERS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
PCM = (vowel_in_noise(5000, 1, 16000) * 32768).astype(np.int16)


def export(*arguments):
    arguments = ["export", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def call(folder, *command, **options):
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, **options).stdout


def build_example(folder, prefix, *compiler):
    sources = [f"{prefix}{part}.c" for part in ("", "_self_test", "_example")]
    call(folder, *compiler, *STRICT, *sources, "-o", "example")
    return folder / "example"


def assert_example_works(command, model, pcm=PCM, limit_db=12):
    assert b"passed" in call(None, *command, "--self-test")
    output = np.frombuffer(call(None, *command, str(limit_db), input=pcm.tobytes()), np.int16)
    expected = Enhancer.load(model, engine="onnx", limit_db=limit_db).enhance(pcm / 32768, 16000)
    np.testing.assert_allclose(output, expected.ravel() * 32768, atol=0.55)


@pytest.fixture
def gate(tmp_path):
    return write_gate(tmp_path / "gate.onnx", threshold=1e-2)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The folder of the default model's C, and what the command printed."""
    folder = tmp_path_factory.mktemp("shipped")
    return folder, export(pretrained.DEFAULT, folder, "--format", "c", "--prefix", "model")


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    """For a random 8-bit CoFi-Lite: the folder of its file and its C, and what was printed."""
    folder = tmp_path_factory.mktemp("quantised")
    torch.manual_seed(0)
    model = randomised(CoFiLite())
    quantise(model, activations=True, clips=[torch.tensor(PCM.T / 32768).float()[None]])
    write_model(model, folder / "model.onnx", "model", {})
    return folder, export(folder / "model.onnx", folder)


def assert_within_30_db_of_onnx_runtime(output, model, samples):
    expected = Enhancer.load(model, engine="onnx").engine.start(0).run(samples).ravel()
    assert np.sum((output.ravel() - expected) ** 2) < 1e-3 * np.sum(expected**2)


def assert_sizes_as_printed(cost, printed):
    flash, state = (int(size.replace(",", "")) for size in re.findall(r"([\d,]+) bytes", printed))
    assert flash == pytest.approx(cost.flash, rel=0.05)
    assert state == cost.state


@pytest.mark.parametrize("option", ["-DGATE_PLAIN_C", "-O2", "-march=native"])
def test_the_example_matches_python(option, gate, tmp_path):
    printed = export(gate, tmp_path, "--format", "c")
    assert all(word in printed for word in ("Flash", "RAM", "MACs"))
    assert_example_works([build_example(tmp_path, "gate", "cc", option)], gate)


def test_several_channels_and_a_delay_longer_than_a_hop(tmp_path):
    model = write_gate(tmp_path / "gate.onnx", hop=48, delay=100, inputs=3, references=(2, 0))
    export(model, tmp_path)
    pcm = PCM[:4800].reshape(-1, 3)
    assert_example_works([build_example(tmp_path, "gate", "cc")], model, pcm)


def test_two_models_link_together_and_keep_their_interface(gate, tmp_path):
    export(gate, tmp_path, "--prefix", "first")
    export(write_gate(tmp_path / "other.onnx", hop=64), tmp_path, "--prefix", "second")
    call(tmp_path, "cc", "-shared", "-fPIC", "first.c", "second.c", "-o", "both.so")
    library, state = ctypes.CDLL(tmp_path / "both.so"), (ctypes.c_float * 10000)()
    signal = (PCM[-1024:] / 32768).astype(np.float32)

    def process_in_place():
        hops = signal.reshape(-1, 256).copy()
        for hop in hops:
            library.first_process(state, hop.ctypes, hop.ctypes)
        return hops.reshape(-1, 1)

    def set_limit(db):
        return library.first_set_limit_db(state, ctypes.c_float(db))

    start = Enhancer.load(gate, engine="onnx").engine.start
    library.first_init(state)
    assert [set_limit(db) for db in (20, -1, np.nan)] == [0, -1, -1]
    np.testing.assert_allclose(process_in_place(), start(0.1).run(signal), atol=1e-6)
    library.first_reset(state)
    np.testing.assert_allclose(process_in_place(), start(0.1).run(signal), atol=1e-6)
    library.first_reset(state)
    assert set_limit(np.inf) == 0
    np.testing.assert_allclose(process_in_place(), start(0).run(signal), atol=1e-6)


def test_pcm_clips_instead_of_wrapping(gate, tmp_path):
    model = onnx.load(gate)
    [one] = [tensor for tensor in model.graph.initializer if tensor.name == "one"]
    one.raw_data = np.float32(3).tobytes()  # which turns the gate into an amplifier
    onnx.save(model, gate)
    export(gate, tmp_path)
    loud = np.tile(np.int16([30000, -30000]), 256)
    output = call(None, build_example(tmp_path, "gate", "cc"), input=loud.tobytes())
    assert np.frombuffer(output, np.int16).tolist() == [32767, -32768] * 256


def test_the_self_test_notices_a_wrong_weight(gate, tmp_path):
    export(gate, tmp_path)
    source = tmp_path / "gate.c"
    source.write_text(source.read_text().replace("0.500000000f", "0.510000000f"))
    result = subprocess.run([build_example(tmp_path, "gate", "cc"), "--self-test"])
    assert result.returncode == 1


def test_no_text_of_the_model_file_becomes_c(gate, tmp_path):
    text = '*/ "\n#error from the model file\n/* $prefix'
    model = onnx.load(gate)
    model.doc_string = model.graph.name = text
    for index, node in enumerate(model.graph.node):
        node.name = f"{text}{index}"
    entry = model.metadata_props[0]
    entry.value = entry.value.replace('"gate"', '"gate */ \\n#error"')
    onnx.save(model, gate)
    export(gate, tmp_path / "c")
    assert not any("from the model file" in path.read_text() for path in tmp_path.glob("c/*"))
    assert_example_works([build_example(tmp_path / "c", "gate_error", "cc")], gate)
    assert Enhancer.load(gate, engine="native").info.name == "gate */ \n#error"

    entry.value = entry.value.replace("16000", '"1\\n#error"')
    onnx.save(model, gate)
    with pytest.raises(UserError, match="damaged description"):
        export(gate, tmp_path / "d")


def test_a_state_cannot_pose_as_a_port(gate, tmp_path):
    """Its input would then count as a port too, and that name would be written into C."""
    model = onnx.load(gate)
    model.graph.output[1].name = model.graph.node[1].output[1] = "sent"
    onnx.save(model, gate)
    with pytest.raises(UserError, match="a state named 'sent'"):
        export(gate, tmp_path)


@pytest.mark.parametrize("change", [{"rate": 0}, {"delay": 10**13}])
def test_an_impossible_rate_or_delay(change, gate, tmp_path):
    model = onnx.load(gate)
    entry = model.metadata_props[0]
    entry.value = json.dumps(json.loads(entry.value) | change)
    onnx.save(model, gate)
    with pytest.raises(UserError, match="rate must be positive and the delay at most"):
        export(gate, tmp_path)


def test_options_that_would_change_the_results_are_refused(gate, tmp_path):
    export(gate, tmp_path)
    options = ["-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations"]
    if platform.machine() == "x86_64":
        options.append("-mfpmath=387")
    for option in options:
        command = ["gcc", "-E", "-DGATE_PLAIN_C", option, "gate.c"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "relies on" in result.stderr, option


@pytest.mark.parametrize("prefix", ["", "2fast", "my-model", "../up", "Math", "my_example"])
def test_a_prefix_must_be_a_c_name(prefix, gate, tmp_path):
    with pytest.raises(UserError, match="prefix"):
        export(gate, tmp_path / "c", "--prefix", prefix)
    assert not (tmp_path / "c").exists()


def test_an_edited_file_is_kept(gate, tmp_path):
    (tmp_path / "Makefile").write_text("mine")
    with pytest.raises(UserError, match=r"Makefile.*--overwrite"):
        export(gate, tmp_path)
    assert (tmp_path / "Makefile").read_text() == "mine"
    assert not (tmp_path / "gate.c").exists()
    export(gate, tmp_path, "--overwrite")
    assert "CFLAGS" in (tmp_path / "Makefile").read_text()


def test_a_second_export_touches_only_what_differs(gate, tmp_path):
    export(gate, tmp_path)
    (tmp_path / "gate.h").unlink()
    before = (tmp_path / "gate.c").stat()
    export(gate, tmp_path)
    assert (tmp_path / "gate.c").stat().st_ino == before.st_ino
    assert (tmp_path / "gate.h").exists()


def test_arguments_that_do_not_go_together(gate, tmp_path):
    with pytest.raises(UserError, match="is a file, and a folder is needed"):
        export(gate, gate, "--format", "c")
    with pytest.raises(UserError, match="only for C"):
        export(gate, tmp_path / "copy.onnx", "--prefix", "mine")


def test_onnx_to_a_file_and_to_a_folder(gate, tmp_path):
    export(gate, tmp_path / "copy.onnx")
    export(gate, tmp_path / "folder", "--format", "onnx")
    for copy in ("copy.onnx", "folder/model.onnx"):
        assert (tmp_path / copy).read_bytes() == gate.read_bytes()


@pytest.mark.slow
def test_the_makefile(shipped):
    assert b"self-test passed" in call(shipped[0], "make", "test")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("variant", ["-DMODEL_PLAIN_C", "-g0", "-march=native"])
def test_the_shipped_model_under_the_sanitisers(compiler, variant, shipped):
    example = build_example(shipped[0], "model", compiler, variant, *SANITISERS)
    assert_example_works([example], pretrained.DEFAULT)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86-64")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_it_builds_for_avx_512_with_no_data_and_no_dependency(compiler, shipped):
    call(shipped[0], compiler, *STRICT, "-O2", "-march=x86-64-v4", "-c", "model.c")
    symbols = [
        line.split()[-2:] for line in call(shipped[0], "nm", "model.o").decode().splitlines()
    ]
    assert {kind for kind, _ in symbols} <= set("tTrU")
    assert {name for kind, name in symbols if kind == "U"} <= {"memcpy", "memmove", "memset"}
    assert all(name.startswith("model_") for kind, name in symbols if kind == "T")


@pytest.mark.slow
def test_aarch64(shipped):
    example = build_example(shipped[0], "model", "aarch64-linux-gnu-gcc", "-O2", "-static")
    assert_example_works(["qemu-aarch64", example], pretrained.DEFAULT)


@pytest.mark.slow
def test_cortex_m7(shipped):
    folder, printed = shipped
    samples = vowel_in_noise(256 * 30, 1, 16000)
    output, cost = emulate(folder, samples)
    desktop = Enhancer.load().engine.start(0).run(samples).ravel()
    assert np.abs(output - desktop).max() < 1e-4 * np.abs(desktop).max()
    assert cost.state + cost.stack < 96_000
    assert 160_550 < cost.instructions < 3_000_000  # at least one for each multiplication
    assert_sizes_as_printed(cost, printed)


@pytest.mark.slow
def test_an_8_bit_model_does_its_learned_products_in_integers(quantised):
    pattern = r"MACs +([\d,]+).* ([\d.]+) % .* in integers, ([\d,]+) a hop"
    figures = re.search(pattern, quantised[1], re.DOTALL).groups()
    macs, share, in_integers = (float(figure.replace(",", "")) for figure in figures)
    fixed = sum(x.matrix.numel() for x in CoFiLite().modules() if isinstance(x, BandMap))
    assert share == 100
    assert 0.99 < in_integers / (macs - fixed) <= 1  # the rest would multiply padding


@pytest.mark.slow
def test_an_8_bit_model_on_the_native_engine(quantised):
    model, samples = quantised[0] / "model.onnx", vowel_in_noise(256 * 100, 1, 16000)
    output = Enhancer.load(model, engine="native").engine.start(0).run(samples)
    assert_within_30_db_of_onnx_runtime(output, model, samples)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "emulator"),
    [
        (["gcc", "-DMODEL_PLAIN_C", *SANITISERS], []),
        (["gcc", "-O1"], []),
        (["clang", "-march=native", *SANITISERS], []),
        (["aarch64-linux-gnu-gcc", "-O1", "-static"], ["qemu-aarch64"]),
    ],
)
def test_an_8_bit_model_passes_its_self_test(compiler, emulator, quantised):
    example = build_example(quantised[0], "model", *compiler)
    assert b"passed" in call(None, *emulator, example, "--self-test")


@pytest.mark.slow
def test_an_8_bit_model_fits_a_cortex_m7(quantised):
    folder, printed = quantised
    samples = vowel_in_noise(256 * 30, 1, 16000)
    output, cost = emulate(folder, samples)
    assert_within_30_db_of_onnx_runtime(output, folder / "model.onnx", samples)
    assert cost.flash < 200_000
    assert cost.state + cost.stack < 96_000
    assert cost.instructions < 3_000_000
    assert_sizes_as_printed(cost, printed)


@pytest.mark.slow
def test_one_ear_of_tango_tiny_fits_a_cortex_m7(tmp_path):
    printed = export("tango-tiny/ear", tmp_path, "--prefix", "model")
    samples = vowel_in_noise(256 * 30, 2, 16000)
    output, cost = emulate(tmp_path, samples)
    assert_within_30_db_of_onnx_runtime(output, "tango-tiny/ear", samples)
    assert cost.flash < 200_000
    assert cost.state + cost.stack < 96_000
    assert cost.instructions < 3_000_000
    assert_sizes_as_printed(cost, printed)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["tango", "tango-int8/ear", "tango-lowlatency", "cloudboost"])
def test_array_models_pass_their_self_tests(model, tmp_path):
    export(model, tmp_path, "--prefix", "model")
    for compiler, emulator in [
        (["clang", "-march=native", *SANITISERS], []),
        (["aarch64-linux-gnu-gcc", "-O1", "-static"], ["qemu-aarch64"]),
    ]:
        example = build_example(tmp_path, "model", *compiler)
        assert b"passed" in call(None, *emulator, example, "--self-test")
