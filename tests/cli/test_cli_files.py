"""The files that the program reads inputs from, and how it writes its own."""

import io
import json
import os
import resource
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from model_checks import assert_same, floats, make_model

A, B = floats(1, 2, 3), floats(10, 20, 30)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(make_model("y = Sub(a, b)", {"a": A, "b": B}), "sub.onnx")


@pytest.fixture
def call(pellucid_program):
    def call(*words, stdout=subprocess.PIPE, **settings):
        command = [pellucid_program, *words]
        return subprocess.run(
            command, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8", **settings
        )

    return call


@pytest.fixture
def run(call):
    """Returns the output `y` for these values of `--input`."""

    def run(model, *inputs):
        result = call("run", model, *(f"--input={each}" for each in inputs), "--output", "out")
        assert (result.returncode, result.stderr) == (0, "")
        (saved,) = Path("out").iterdir()
        return np.load(saved) if saved.suffix == ".npy" else json.loads(saved.read_text())

    return run


@pytest.fixture
def passed_through(run):
    def passed_through(like, file):
        like = like.astype(object if like.dtype.kind in "SU" else like.dtype.newbyteorder("="))
        onnx.save(make_model("y = Identity(x)", {"x": like}), "same.onnx")
        return run("same.onnx", f"x={file}")

    return passed_through


def npy_bytes(array, version=None):
    content = io.BytesIO()
    np.lib.format.write_array(content, array, version)
    return content.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f4", "F"), (">i8", "C")])
def test_npy_in_each_version(passed_through, version, dtype, order):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype, order)
    Path("x.npy").write_bytes(npy_bytes(x, version))
    np.testing.assert_array_equal(passed_through(x, "x.npy"), x)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<U6", ">U6", "S12"])
def test_strings(passed_through, dtype, order):
    texts = [["", "a\0b", "größe"], ["日本語", "🙂", "sixsix"]]
    x = (np.char.encode(texts, "utf-8") if dtype == "S12" else np.array(texts)).astype(dtype, order)
    np.save("x.npy", x)
    assert passed_through(x, "x.npy") == texts


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("large", [False, True])
def test_an_archive_gives_all_the_inputs_that_it_names(run, monkeypatch, save, large):
    if large:
        # Every size and offset is then written as those beyond 2 GiB are.
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    save("both.npz", b=B, labels=np.array([{}]), a=A)
    assert (b"PK\6\6" in Path("both.npz").read_bytes()) == large
    assert_same([run("sub.onnx", "both.npz")], [A - B])
    assert_same([run("sub.onnx", "a=both.npz", "b=both.npz")], [A - B])


def test_a_name_takes_the_only_array_and_precedes_an_archive(run):
    np.savez("lr=1.npz", a=A, b=B)
    np.savez("one.npz", 2 * B)
    assert_same([run("sub.onnx", "b=one.npz", "lr=1.npz")], [A - 2 * B])


@pytest.mark.parametrize("values", [1, 256])
def test_a_large_array_at_either_extreme_of_compression(passed_through, values):
    x = np.random.default_rng(0).integers(values, size=1_000_000, dtype=np.uint8)
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        archive.writestr("x.npy", npy_bytes(x))
        archive.comment = b"a comment"
    np.testing.assert_array_equal(passed_through(x, "x.npz"), x)


def test_an_archive_may_come_through_a_pipe(call):
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as stream:
        np.savez_compressed(stream, a=A, b=B)
    with os.fdopen(reader) as stream:
        result = call("run", "sub.onnx", "--input", "/dev/stdin", "--json", stdin=stream)
    assert json.loads(result.stdout)["outputs"][0]["first_values"] == list(A - B)


def test_onnx_tensors(run):
    onnx.save_tensor(numpy_helper.from_array(A, "a"), "input_0.pb")
    onnx.save_tensor(helper.make_tensor("", TensorProto.FLOAT, [3], B), "input_1.pb")
    assert_same([run("sub.onnx", "input_0.pb", "b=input_1.pb")], [A - B])
    assert_same([run("sub.onnx", "b=input_0.pb", "a=input_1.pb")], [B - A])


@pytest.mark.parametrize("command", ["run", "profile", "doctor", "verify", "bench", "show --plan"])
def test_float64_is_converted_with_a_note(call, command):
    np.savez("x.npz", a=A.astype(np.float64), b=B)
    words = [*command.split(), *(["--rounds=1"] if command == "bench" else [])]
    text = call(*words, "sub.onnx", "--input", "x.npz").stdout
    assert "a: float32 [3], from x.npz, converted from float64\n" in text
    assert "b: float32 [3], from x.npz\n" in text


@pytest.mark.parametrize("shape", ["1x3x2", "1,3,2", "[1, 3, 2]"])
def test_shapes(call, shape):
    text = '<ir_version: 10, opset_import: ["": 17]> g (float[?, ?, ?] x) => (y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), "free.onnx")
    report = json.loads(call("run", "free.onnx", "--shape", f"x={shape}", "--json").stdout)
    assert report["outputs"][0]["shape"] == [1, 3, 2]


def write_wrong_inputs():
    np.save("a.npy", A)
    np.save("objects.npy", np.array(["text"], object))
    np.savez("a.npz", a=A)
    np.savez("typo.npz", a=A, c=B)
    np.savez("unnamed.npz", A, B)
    whole = Path("a.npz").read_bytes()
    Path("cut.npz").write_bytes(whole[:-30])
    Path("flipped.npz").write_bytes(whole.replace(A.tobytes(), B.tobytes()))
    with zipfile.ZipFile("weights.pt", "w") as archive:
        archive.writestr("weights/data.pkl", b"\x80\x02}.")
    with zipfile.ZipFile("bzip.npz", "w") as archive:
        archive.writestr("a.npy", npy_bytes(A))
        archive.infolist()[0].compress_type = zipfile.ZIP_BZIP2
    Path("cut.pb").write_bytes(numpy_helper.from_array(A).SerializeToString()[:-1])
    Path("lfs.npy").write_text("version https://git-lfs.github.com/spec/v1\nsize 12\n")
    Path("page.npz").write_text("<!DOCTYPE html>")
    Path("empty.pb").touch()
    np.savez("none.npz")


@pytest.mark.parametrize(
    ("inputs", "code", "cause"),
    [
        ("a.npy", 2, "its array has no name; write --input NAME=a.npy (inputs: 'a', 'b')"),
        ("unnamed.npz", 2, "no input is named like 'arr_0', 'arr_1'"),
        ("a=unnamed.npz", 2, "input 'a': unnamed.npz holds several arrays"),
        ("typo.npz", 2, "typo.npz holds 'c', which is no input, while input 'b' is not given"),
        ("a.npz a.npz", 2, "names input 'a' twice"),
        ("absent.npz", 3, "absent.npz: no such file"),
        ("cut.npz", 4, "cut.npz: the zip archive is damaged or cut short"),
        ("flipped.npz", 4, "input 'a': flipped.npz: array 'a': it is damaged (its checksum"),
        ("weights.pt", 4, "weights.pt: this is a zip archive without arrays"),
        ("none.npz", 4, "none.npz: this is a zip archive without arrays"),
        ("a=cut.pb", 4, "cut.pb: read as an ONNX tensor: the file is damaged"),
        ("a=lfs.npy", 4, "lfs.npy: this is a Git LFS pointer"),
        ("page.npz", 4, "page.npz: this is an HTML or XML page"),
        ("a=empty.pb", 4, "empty.pb: the file is empty"),
        ("a=.", 4, "this is a folder"),
        ("a=objects.npy", 6, "objects.npy: dtype '|O' is pickled Python objects"),
        ("bzip.npz", 6, "only deflate is supported"),
    ],
)
def test_a_wrong_input_is_told_what_it_is(call, inputs, code, cause):
    write_wrong_inputs()
    result = call("run", "sub.onnx", *(f"--input={each}" for each in inputs.split()))
    assert cause in result.stderr
    assert (result.returncode, result.stdout) == (code, "")


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_paths_with_spaces_and_other_letters(call, locale):
    folder = Path("mes modèles 模型")
    folder.mkdir()
    model, x = folder / "größe 1.onnx", folder / "entrée 1.npz"
    external = {"save_as_external_data": True, "location": "poids é.bin", "size_threshold": 0}
    nodes = [helper.make_node("Sub", ["é", "b"], ["y"])]
    onnx.save(make_model(nodes, {"é": A}, {"b": B}), model, **external)
    np.savez(x, é=A)
    trace, page, saved, out = (folder / f"ü {end}" for end in ("t.json", "p.html", "m.onnx", "o"))
    for words in (
        ["optimize", model, "-o", saved],
        ["run", saved, "--input", x, "--output", out],
        ["profile", model, "--runs=1", "--trace", trace],
        ["profile", trace, "--html", page],
    ):
        result = call(*words, env=os.environ | {"LC_ALL": locale})
        assert (result.returncode, result.stderr) == (0, "")
        assert str(words[1]) in result.stdout
    assert_same([np.load(out / "y.npy")], [A - B])
    assert "</html>" in page.read_text()


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_output_names_never_steer_where_files_go(call, tmp_path):
    names = ["../up", str(tmp_path / "root"), "a/b", "a\\b", "..", ".", "-rf", "a\0b", "é" * 300]
    nodes = [helper.make_node("Neg", ["a"], [name]) for name in names]
    onnx.save(make_model(nodes, {"a": A}, outputs=names), "names.onnx")
    before = files()
    assert call("run", "names.onnx", "--output", "out").returncode == 0
    written = files().keys() - before.keys()
    assert len(written) == len(names)
    assert {(path.parent, path.suffix) for path in written} == {(Path("out"), ".npy")}


def test_an_output_follows_no_link(call):
    Path("out").mkdir()
    Path("out/y.npy").symlink_to("../sub.onnx")
    before = files()
    result = call("run", "sub.onnx", "--output", "out")
    assert (result.returncode, files()) == (8, before)
    assert "out/y.npy: it is a link" in result.stderr


WRITERS = [
    "run sub.onnx --output .",
    "optimize sub.onnx -o old.html",
    "profile sub.onnx --runs 1 --trace new.json",
    "profile sub.onnx --runs 1 --html old.html",
    "diff sub.onnx --html old.html",
]


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_is_reported_and_changes_no_file(call, line):
    def leave_room_for_a_few_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    Path("old.html").write_text("<html>")
    np.save("y.npy", A)
    before = files()
    result = call(*line.split(), preexec_fn=leave_room_for_a_few_bytes)
    assert result.stderr.startswith("pellucid: error: ")
    assert "cannot write" in result.stderr
    assert (result.returncode, result.stdout, files()) == (8, "", before)


@pytest.mark.parametrize(
    "line", ["run", "show", "diff", "verify", "optimize -o /dev/stdout", "diff --html /dev/stdout"]
)
def test_a_closed_pipe_is_reported(call, line):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        result = call(*line.split(), "sub.onnx", stdout=pipe)
    assert result.returncode == 8
    assert result.stderr.endswith(": Broken pipe\n")


@pytest.mark.parametrize("command", ["run", "profile", "doctor", "show"])
def test_every_command_knows_a_checkpoint(pellucid_program, tmp_path, command):
    (tmp_path / "weights.pt").write_bytes(b"PK\x03\x04\x00\x00\x08\x08")
    words = [pellucid_program, command, tmp_path / "weights.pt"]
    assert "PyTorch checkpoint" in subprocess.run(words, capture_output=True, text=True).stderr
