"""Starting and stopping profiling on a session that is in use."""

import json
from pathlib import Path

import onnx
import pytest

import pellucid

MODEL = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
)


def test_each_trace_has_the_runs_between_its_start_and_its_end(tmp_path):
    options = pellucid.SessionOptions(profile_file_prefix=str(tmp_path / "live"))
    session = pellucid.InferenceSession(MODEL, options)
    for runs in (2, 3):
        session.run(None, {"x": [1]})
        for _ in range(runs):
            session.start_profiling()
            session.run(None, {"x": [1]})
        events = json.loads(Path(session.end_profiling()).read_text())
        assert [event["name"] for event in events].count("model_run") == runs
    assert session.end_profiling() == ""
    assert len(list(tmp_path.iterdir())) == 2


def test_a_prefix_that_cannot_be_written_leaves_profiling_off(tmp_path):
    options = pellucid.SessionOptions(profile_file_prefix=str(tmp_path / "missing" / "live"))
    session = pellucid.InferenceSession(MODEL, options)
    with pytest.raises(pellucid.errors.Fail, match="missing"):
        session.start_profiling()
    assert session.run(None, {"x": [1]})[0] == -1
    assert session.end_profiling() == ""
