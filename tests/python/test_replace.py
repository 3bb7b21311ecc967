"""Programs that import onnxruntime, run unedited on Pellucid."""

import pytest


def test_every_way_to_import(python):
    script = """
        import pellucid
        pellucid.replace_onnxruntime()
        pellucid.replace_onnxruntime()

        import importlib.metadata, importlib.util
        import onnxruntime.capi.onnxruntime_pybind11_state
        from onnxruntime import *
        from onnxruntime.capi._pybind_state import GraphOptimizationLevel
        from onnxruntime.capi.onnxruntime_inference_collection import OrtValue
        from onnxruntime.datasets import get_example

        assert InferenceSession is pellucid.InferenceSession and OrtValue is pellucid.OrtValue
        assert GraphOptimizationLevel is pellucid.GraphOptimizationLevel
        assert onnxruntime.capi.onnxruntime_pybind11_state.Fail is pellucid.errors.Fail
        assert importlib.util.find_spec("onnxruntime")
        print(onnxruntime.__version__, importlib.metadata.version("onnxruntime"))
        print(InferenceSession(get_example("mul_1.onnx")).get_inputs()[0].shape)"""
    ended = python("-W", "error", "main.py", main=script)
    assert (ended.stdout, ended.stderr) == ("1.32.0 1.32.0\n[3, 2]\n", "")


def test_replacing_too_late_warns(python):
    script = """
        import onnxruntime, pellucid
        pellucid.replace_onnxruntime()
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        assert Fail is pellucid.errors.Fail"""
    ended = python("main.py", main=script)
    assert ended.returncode == 0
    assert "main.py:3: UserWarning: onnxruntime is imported already" in ended.stderr


@pytest.mark.parametrize("target", [["main.py"], ["-m", "main"]])
def test_a_program_gets_its_arguments_neighbours_and_exit_status(python, target):
    script = """
        import os, sys, neighbour
        print(__name__, os.path.basename(sys.argv[0]), sys.argv[1:], neighbour.Session.__module__)
        sys.exit(7)"""
    neighbour = "from onnxruntime import InferenceSession as Session"
    ended = python("-m", "pellucid", *target, "--help", "a b", main=script, neighbour=neighbour)
    assert ended.stdout == "__main__ main.py ['--help', 'a b'] pellucid._session\n"
    assert ended.returncode == 7


def test_a_spawned_worker_gets_pellucid_and_a_pickled_session(python):
    script = """
        import multiprocessing
        import onnxruntime.datasets

        def work(session):
            (y,) = session.run(None, {"X": [[1, 1]] * 3})
            return onnxruntime.InferenceSession.__module__, float(y.sum())

        if __name__ == "__main__":
            session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("mul_1.onnx"))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(*pool.apply(work, [session]))"""
    ended = python("-m", "pellucid", "main.py", main=script)
    assert (ended.stdout, ended.stderr) == ("pellucid._session 21.0\n", "")


@pytest.mark.parametrize("arguments", [[], ["absent.py"], ["-m"], ["--what"]])
def test_wrong_usage(python, arguments):
    ended = python("-m", "pellucid", *arguments)
    assert ended.returncode == 2
    assert "usage: python -m pellucid SCRIPT" in ended.stderr


def test_the_backend_is_imported_on_demand(python):
    script = """
        import sys, pellucid
        pellucid.replace_onnxruntime()
        import onnxruntime.datasets
        assert "onnx" not in sys.modules

        import onnxruntime.backend
        from onnxruntime.backend import run
        assert onnxruntime.backend is pellucid.backend
        print(run(onnxruntime.datasets.get_example("mul_1.onnx"), [[[1, 1]] * 3])[0].sum())"""
    ended = python("main.py", main=script)
    assert (ended.stdout, ended.stderr) == ("21.0\n", "")


def test_the_c_library_is_where_onnxruntime_genai_looks(python):
    script = """
        import importlib.util, os, onnxruntime, pellucid
        first = importlib.util.find_spec("onnxruntime").submodule_search_locations[0]
        for folder in first, onnxruntime.__path__[0], os.path.dirname(onnxruntime.__file__):
            assert os.path.samefile(os.path.join(folder, "capi"), pellucid.capi.__path__[0])"""
    ended = python("-m", "pellucid", "main.py", main=script)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_pellucids_own_modules_are_not_onnxruntimes(python):
    script = """
        import importlib.util, pkgutil, sys, onnxruntime
        for _ in range(2):
            for name in "_session", "_native", "_shim", "__main__", "training":
                assert importlib.util.find_spec(f"onnxruntime.{name}") is None, name
            assert not list(pkgutil.iter_modules(onnxruntime.__path__))
            sys.path_importer_cache.clear()"""
    ended = python("-m", "pellucid", "main.py", main=script)
    assert (ended.returncode, ended.stderr) == (0, "")
