"""Sessions with a cache folder give the same bits, whatever becomes of the folder."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import pellucid
from block_models import dequantized_model, tied_blocks_model
from model_checks import LEVELS, make_model, normal
from quantize_models import convolutional, images, sentences, transformer


def session_of(model, cache=None, level=LEVELS[-1], **entries):
    options = pellucid.SessionOptions(graph_optimization_level=level)
    for key, value in (entries | ({"cache_dir": str(cache)} if cache else {})).items():
        options.add_session_config_entry(f"pellucid.{key}", value)
    return pellucid.InferenceSession(model, options)


def files_of(cache):
    return {path.name: path.stat().st_ino for path in cache.iterdir()}


def assert_same_bits(session, model, feeds, **settings):
    expected = session_of(model, **settings).run(None, feeds)
    for got, want in zip(session.run(None, feeds), expected, strict=True):
        np.testing.assert_array_equal(got, want)


def layers(seed=0):
    feeds = {"x": normal(1, 64, 20, 20)}
    weights = {"a": (64, 64, 3, 3), "b": (64, 64, 1, 7), "c": (64, 32, 2, 2), "d": (38, 300)}
    constants = {name: normal(*shape, seed=seed) / 16 for name, shape in weights.items()}
    nodes = """p = Conv<pads = [1, 1, 1, 1]>(x, a)  q = Conv<pads = [0, 3, 0, 2]>(p, b)
               r = ConvTranspose<strides = [2, 2]>(q, c)  y = MatMul(r, d)"""
    return make_model(nodes, feeds, constants), feeds


def quantized():
    feeds = {"x": normal(40, 256)}
    constants = {"w": (40 * normal(256, 256)).astype(np.int8), "s": np.float32(0.02)}
    constants |= {"z": np.int8(0), "u": np.uint8(128)}
    nodes = """q = QuantizeLinear(x, s, u)  a = DequantizeLinear(q, s, u)
               b = DequantizeLinear(w, s, z)  y = MatMul(a, b)"""
    return make_model(nodes, feeds, constants), feeds


def branching():
    feeds = {"x": normal(60, 200), "c": np.array(True)}
    nodes = """t = MatMul(x, w)  y = If<then_branch = a () => (r) { r = MatMul(t, w) },
                                        else_branch = b () => (r) { r = Neg(x) }>(c)"""
    return make_model(nodes, feeds, {"w": normal(200, 200) / 16}), feeds


MODELS = {
    "layers": layers,
    "quantized": quantized,
    "branching": branching,
    "blocks": lambda: dequantized_model(512, 256, np.int8)[:2],
    "tied": lambda: tied_blocks_model(512, 256)[:2],
    "convolutional": lambda: (convolutional(), images(1)[0]),
    "transformer": lambda: (transformer(), sentences(1)[0]),
}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "some" / "cache"


@pytest.mark.parametrize("precision", ["full", "fast"])
@pytest.mark.parametrize("name", MODELS)
def test_a_later_session_writes_nothing_and_gives_the_same_bits(name, precision, cache):
    model, feeds = MODELS[name]()
    assert_same_bits(
        session_of(model, cache, precision=precision), model, feeds, precision=precision
    )
    written = files_of(cache)
    assert written
    assert_same_bits(
        session_of(model, cache, precision=precision), model, feeds, precision=precision
    )
    assert files_of(cache) == written


def test_other_weights_options_and_shapes_get_entries_of_their_own(cache):
    for seed in (0, 1):
        model, feeds = layers(seed)
        model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
        for level in LEVELS:
            session = session_of(model, cache, level)
            for height in (1, 20):
                assert_same_bits(session, model, {"x": feeds["x"][:, :, :height]}, level=level)


def test_external_data_counts_by_its_content(tmp_path, cache):
    path = tmp_path / "model.onnx"
    for seed in (0, 1):
        model, feeds = layers(seed)
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=True, location="data")
        assert_same_bits(session_of(path, cache), path, feeds)


def test_an_initializer_that_is_given_counts(cache):
    model, feeds = branching()
    session_of(model, cache).run(None, feeds)
    options = pellucid.SessionOptions()
    options.add_session_config_entry("pellucid.cache_dir", str(cache))
    zeros = pellucid.OrtValue.ortvalue_from_numpy(np.zeros((200, 200), np.float32))
    options.add_initializer("w", zeros)
    assert not pellucid.InferenceSession(model, options).run(None, feeds)[0].any()


@pytest.mark.parametrize(
    "harm", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-4000] + bytes(3000) + b[-1000:]]
)
def test_damaged_entries_are_rebuilt(harm, cache):
    model, feeds = layers()
    session_of(model, cache).run(None, feeds)
    whole = {path: path.read_bytes() for path in cache.iterdir() if path.stat().st_size > 9000}
    for path, content in whole.items():
        path.write_bytes(harm(content))
    assert_same_bits(session_of(model, cache), model, feeds)
    assert all(path.read_bytes() == content for path, content in whole.items())


def test_a_session_outlives_the_folder_and_the_models_file(tmp_path, cache):
    model, feeds = layers()
    path = tmp_path / "model.onnx"
    onnx.save(model, path)
    sessions = [session_of(path, cache) for _ in range(2)]
    shutil.rmtree(cache)
    path.write_bytes(b"")
    for session in sessions:
        assert_same_bits(session, model, feeds)
        np.testing.assert_array_equal(*(s.run(["q"], feeds) for s in (session, session_of(model))))
    assert not cache.exists()
    assert_same_bits(pickle.loads(pickle.dumps(sessions[1])), model, feeds)


WORKER = """
import os, resource, sys, numpy, pellucid
os.environ.update(PELLUCID_CACHE_DIR=sys.argv[2], PELLUCID_MAX_CACHE_BYTES=sys.argv[4])
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
session = pellucid.InferenceSession(sys.argv[1])
print(session.run(None, {"x": numpy.ones((1, 64, 20, 20), "f")})[0].sum())
print(sorted({line.split()[4] for line in open("/proc/self/maps") if sys.argv[2] in line}))
"""


def start_workers(count, tmp_path, cache, largest_file=-1, limit="1G"):
    """What they print, which must be the same."""
    onnx.save(layers()[0], tmp_path / "model.onnx")
    line = [
        sys.executable,
        "-B",
        "-c",
        WORKER,
        tmp_path / "model.onnx",
        cache,
        str(largest_file),
        limit,
    ]
    workers = [subprocess.Popen(line, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    (printed,) = {worker.communicate()[0] for worker in workers}
    total, mapped = printed.splitlines()
    ones = {"x": np.ones((1, 64, 20, 20), np.float32)}
    assert total == str(session_of(layers()[0]).run(None, ones)[0].sum())
    return mapped


def test_processes_that_start_at_once_map_the_same_files(tmp_path, cache):
    mapped = start_workers(4, tmp_path, cache)
    assert len(files_of(cache)) >= 5
    assert mapped == str(sorted(map(str, files_of(cache).values())))


@pytest.mark.parametrize("largest_file", [0, 100_000, 400_000])
def test_a_full_disk_leaves_no_part_of_a_file(largest_file, tmp_path, cache):
    start_workers(1, tmp_path, cache, largest_file)
    assert all(path.stat().st_size < largest_file for path in cache.iterdir())


def test_the_folder_keeps_to_its_limit(tmp_path, cache):
    start_workers(1, tmp_path, cache, limit="500K")
    assert 0 < sum(path.stat().st_size for path in cache.iterdir()) <= 500 * 1024


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(pellucid.errors.Fail, match=r"cannot use .*file as the cache's folder"):
        session_of(layers()[0], tmp_path / "file")


def test_the_program_fills_the_cache_for_a_library(pellucid_program, tmp_path, cache):
    model, feeds = layers()
    onnx.save(model, tmp_path / "model.onnx")
    subprocess.run(
        [pellucid_program, "run", tmp_path / "model.onnx", "--cache-dir", cache], check=True
    )
    written = files_of(cache)
    session_of(model, cache).run(None, feeds)
    assert files_of(cache) == written
