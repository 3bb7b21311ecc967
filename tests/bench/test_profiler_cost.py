"""`python -m bench.profiler_cost`: what it reports, not how long that takes."""

import sys

from bench import catalog, profiler_cost
from pellucid.tools import example_models


def test_a_model_is_measured_fused_and_as_written(tmp_path, monkeypatch, capsys):
    example_models.write(tmp_path, "five_ops")
    monkeypatch.setattr(catalog, "FOLDER", tmp_path)
    monkeypatch.setattr(sys, "argv", ["profiler_cost", "--models", "five_ops", "--pairs", "2"])
    profiler_cost.main()
    heading, _, *rows = (line.split(" | ") for line in capsys.readouterr().out.splitlines())
    assert [row[1:3] for row in rows] == [["all", "1"], ["none", "5"]]
    assert {len(row) for row in rows} == {len(heading)}
