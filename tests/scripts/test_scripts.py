"""Set-up, the search for dependencies, and the project's own checks."""

import hashlib
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from scripts import check_layers, tidy
from scripts.sources import ROOT


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


class TestLayers:
    @pytest.mark.parametrize(
        ("source", "header", "is_allowed"),
        [
            ("src/passes/a.cpp", "core/b.h", True),
            ("src/cpu/a.cpp", "kernels/float/b.h", True),
            ("cli/a.cpp", "tools/diff/b.h", True),
            ("src/formats/onnxruntime/a.h", "ops/math/b.h", True),
            ("src/tools/doctor/a.h", "tools/profile/b.h", True),
            ("src/tools/profile/a.h", "tools/doctor/b.h", False),
            ("src/runtime/plan/a.h", "gpu/lowering/b.h", False),
            ("src/gpu/lowering/a.h", "gpu/cuda/b.h", False),
            ("src/core/a.cpp", "graph/b.h", False),
            ("src/formats/onnx/a.h", "ops/b.h", False),
            ("src/core/a.cpp", "../graph/b.h", False),
            ("src/kernels/simd/a.cpp", "graph/b.h", False),
            ("include/pellucid/a.h", "core/b.h", False),
            ("examples/cpp/a.cpp", "core/b.h", False),
        ],
    )
    def test_includes_point_one_way(self, source, header, is_allowed, tmp_path):
        target = f"src/{header.removeprefix('../')}"
        write(tmp_path, {source: f'#include "{header}"\n', target: ""})
        shutil.copy(ROOT / "src/CMakeLists.txt", tmp_path / "src")
        found = check_layers.violations(tmp_path)
        assert [target in message for message in found] == ([] if is_allowed else [True])


class TestTidyCache:
    @staticmethod
    def key(root, changes=None, flag="-DONE", version="19"):
        files = {"src/a.cpp": '#include "x/b.h"', "src/x/b.h": '#include "c.h"', "src/x/c.h": ""}
        write(root, files | {".clang-tidy": ""} | (changes or {}))
        return tidy.Unit(root / "src/a.cpp", [f"-I{root}/src", flag]).key(root, version)

    @pytest.mark.parametrize(
        "change",
        [
            {"changes": {"src/a.cpp": '#include "x/b.h"\nint a;'}},
            {"changes": {"src/x/c.h": "int c;"}},
            {"changes": {".clang-tidy": "Checks: '*'"}},
            {"changes": {"src/x/.clang-tidy": ""}},
            {"flag": "-DTWO"},
            {"version": "20"},
        ],
    )
    def test_what_could_change_the_verdict_changes_the_key(self, change, tmp_path):
        assert self.key(tmp_path / "old") != self.key(tmp_path / "new", **change)

    def test_other_files_and_the_checkouts_path_do_not(self, tmp_path):
        assert self.key(tmp_path / "old") == self.key(tmp_path / "new", {"src/other.h": "int d;"})


def test_tidy_covers_each_source_once_through_its_unity_file(tmp_path):
    sources = [tmp_path / name for name in ("a.cpp", "b.cpp", "alone.cpp", "forgotten.cpp")]
    unity = "".join(f'#include "{source}"\n' for source in sources[:2])
    entries = [{"file": str(tmp_path / name), "command": "c++"} for name in ("u.cxx", "alone.cpp")]
    write(tmp_path, dict.fromkeys(sources, "") | {"u.cxx": unity})
    write(tmp_path, {"compile_commands.json": json.dumps(entries)})
    units = tidy.units_of(tmp_path, sources[:3])
    assert [unit.file.name for unit in units] == ["u.cxx", "alone.cpp"]
    with pytest.raises(SystemExit, match=r"does not compile .*forgotten"):
        tidy.units_of(tmp_path, sources)


class TestSetup:
    @staticmethod
    def run(folder, groups, programs):
        """With nothing on PATH but `programs` and what the script itself needs."""
        for name in ("dirname", "uname", "env"):
            (folder / name).symlink_to(shutil.which(name))
        for name, body in programs.items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
        command = [shutil.which("bash"), ROOT / "scripts/setup.sh", *groups]
        environment = {"PATH": str(folder), "VENV": str(folder / "venv")}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def test_without_apt_it_lists_what_is_missing(self, tmp_path):
        result = self.run(tmp_path, ["engine", "tidy"], {"g++": "", "ninja": ""})
        assert result.returncode == 1
        assert "sudo apt-get install cmake ccache" in result.stderr
        assert result.stderr.endswith(" clang-tidy-19\n")

    def test_with_apt_it_installs_only_what_is_missing(self, tmp_path):
        programs = {"apt-get": 'echo apt-get "$@"', "sudo": 'shift; env "$@"'}
        result = self.run(tmp_path, ["tidy"], programs)
        assert result.returncode == 0, result.stderr
        assert "Installing Debian packages: clang-tidy-19\n" in result.stdout
        assert result.stdout.endswith("--no-install-recommends clang-tidy-19\n")

    def test_with_nothing_missing_it_is_silent(self, tmp_path):
        result = self.run(tmp_path, ["tidy"], {"clang-tidy-19": ""})
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def write_release(folder, files):
    """Writes `files`, which lie in thing-1/, and returns an archive of them."""
    write(folder, files)
    with tarfile.open(folder / "thing.tar.gz", "w:gz") as tar:
        tar.add(folder / "thing-1", "thing-1")
    return folder / "thing.tar.gz"


class TestHeaderLibrary:
    @pytest.fixture
    def configure(self, tmp_path):
        """Configures a project with one dependency, and returns its folder or the errors."""
        archive = write_release(tmp_path, {"thing-1/include/thing/thing.h": ""})
        project = f"""
            cmake_minimum_required(VERSION 3.25)
            project(user NONE)
            include("{ROOT}/cmake/header_library.cmake")
            pellucid_header_library(thing HEADER thing/thing.h PACKAGE libthing-dev
                                    URL "${{url}}" SHA256 ${{sha256}})
            file(WRITE found "${{PELLUCID_thing_INCLUDE}}")
        """
        write(tmp_path, {"CMakeLists.txt": project})

        def run(**settings):
            sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
            settings = {"url": f"file://{archive}", "sha256": sha256} | settings
            command = ["cmake", "-B", "build", "-G", "Ninja"]
            command += [f"-D{name}={value}" for name, value in settings.items()]
            result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            if result.returncode != 0:
                return result.stdout + result.stderr
            return Path((tmp_path / "found").read_text()).relative_to(tmp_path)

        return run

    def test_it_is_fetched_when_there_is_no_copy(self, configure):
        assert configure() == Path("build/_deps/thing/thing-1/include")

    def test_the_folder_named_comes_first_even_when_named_later(self, configure, tmp_path):
        configure()
        assert configure(PELLUCID_DEPS_DIR=tmp_path / "thing-1") == Path("thing-1/include")

    def test_a_wrong_checksum_is_refused(self, configure):
        errors = configure(sha256="0" * 64)
        assert "its SHA-256 is" in errors
        assert "libthing-dev" in errors

    def test_a_failed_download_names_the_package(self, configure, tmp_path):
        assert "libthing-dev" in configure(url=f"file://{tmp_path}/absent.tar.gz")


class TestSourceLibrary:
    @pytest.fixture
    def build(self, tmp_path):
        """Builds an archive with one dependency, and returns its symbols or the errors."""
        archive = write_release(tmp_path, {"thing-1/thing.c": "int fetched;"})
        project = f"""
            cmake_minimum_required(VERSION 3.25)
            project(user C)
            include("{ROOT}/cmake/source_library.cmake")
            pellucid_source_library(thing RELEASE 1 SOURCES thing.c URL "file://{archive}"
                                    SHA256 {hashlib.sha256(archive.read_bytes()).hexdigest()})
            add_library(whole STATIC $<TARGET_OBJECTS:pellucid_dep_thing>)
            add_dependencies(whole pellucid_dep_thing)
            pellucid_prefix_symbols(whole pellucid_dep_thing)
        """
        write(tmp_path, {"CMakeLists.txt": project})

        def run(options=""):
            script = f"XDG_CACHE_HOME=$PWD/cache cmake -B build -G Ninja {options}"
            script += " && ninja -C build && nm build/libwhole.a"
            result = subprocess.run(
                script, shell=True, cwd=tmp_path, capture_output=True, text=True
            )
            return result.stdout + result.stderr

        return run

    def test_the_folder_named_precedes_the_cache_and_that_the_archive(self, build, tmp_path):
        assert build().endswith(" pellucid_fetched\n")
        write(tmp_path, {"cache/pellucid/src/thing-1/thing.c": "int cached;"})
        assert build().endswith(" pellucid_cached\n")
        write(tmp_path, {"deps/src/thing-1/thing.c": "int named;"})
        assert build("-DPELLUCID_DEPS_DIR=$PWD/deps").endswith(" pellucid_named\n")

    def test_a_failed_download_names_the_remedy(self, build, tmp_path):
        (tmp_path / "thing.tar.gz").unlink()
        assert "scripts/fetch_sources.sh" in build()
