"""Runs the numbered examples in their reduced size."""

import json
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example in an empty folder, and returns its variables and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNITTEST_GOING", "1")
    # Its thread would outlive the test, and other tests fork.
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    plt.switch_backend("agg")

    def run_example(number):
        (path,) = EXAMPLES.glob(f"{number}_*.py")
        return runpy.run_path(str(path), run_name="__main__"), capsys.readouterr().out

    yield run_example
    plt.close("all")


def is_a_picture(name):
    return plt.imread(name)[..., :3].std() > 0.05


def test_first_trace(run):
    variables, printed = run(1)
    assert "[25. 36.]" in printed
    assert all(name in printed for name in ("model_loading_array", "Mul_0_kernel_time"))
    assert json.loads(variables["trace"].read_text())[-1]["name"] == "model_run"


def test_mobilenet_time(run):
    rows = re.findall(r"(\w+) +([\d.]+) ms +([\d.]+)%", run(2)[1])
    assert [kind for kind, _, _ in rows] == ["total", "convolution", "gemm", "other"]
    total, *parts = (float(time) for _, time, _ in rows)
    assert min(parts) > 0
    assert sum(parts) == pytest.approx(total, abs=0.003)


def test_operator_plots(run):
    unoptimized, optimized = run(3)[0]["rows"]
    assert [len(axes.get_yticks()) for axes in unoptimized] == [4, 4, 5]
    calls = [sorted(bars.datavalues) for bars in optimized[1].containers]
    assert calls == [[1, 1, 1, 2], [10, 10, 10, 20]]
    assert is_a_picture("operator_plots.png")


def test_optimize_and_compare(run):
    variables, printed = run(4)
    assert len(variables["after"].graph.node) < len(variables["before"].graph.node)
    assert "\n- PRelu(" in printed
    assert "PRelu" in Path("attention_cnn.html").read_text(encoding="utf-8")
    assert is_a_picture("attention_cnn.png")


def test_subnormal_weights(run):
    variables, _ = run(5)
    assert list(variables["table"].columns[:3]) == ["unoptimized", "optimized", "flushed"]
    assert variables["share"][1] == pytest.approx(0.5, abs=0.01)
    assert variables["share"][2**30] == 0
    assert is_a_picture("subnormal_weights.png")
