#!/usr/bin/env bash
# Installs what the named groups need and the machine lacks: Debian packages, the sources of the
# libraries that the engine compiles, and the pinned Python packages of
# scripts/requirements/GROUP.txt into the virtual environment $VENV (default .venv).
# A new one also sees the packages of the environment $BASE_VENV, if that is set, behind its own.
#
#     scripts/setup.sh GROUP...
set -euo pipefail
cd "$(dirname "$0")/.."

venv=${VENV:-.venv}
case $(uname -m) in
  aarch64) other_architecture=x86_64 ;;
  *) other_architecture=aarch64 ;;
esac

has_program() { command -v "$1"; }

has_header() {
  local prefix
  for prefix in ${PELLUCID_DEPS_DIR:+"$PELLUCID_DEPS_DIR"} /usr/local /usr; do
    if [[ -e $prefix/include/$1 || -e $prefix/$1 ]]; then return 0; fi
  done
  return 1
}

has_python_headers() {
  local python=python3
  if [[ -x $venv/bin/python ]]; then python=$venv/bin/python; fi
  test -e "$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

# need PACKAGE PROBE...: asks for what the package provides, which may have come from elsewhere.
missing=()
need() {
  if ! "${@:2}" &>/dev/null && [[ " ${missing[*]} " != *" $1 "* ]]; then missing+=("$1"); fi
}

find_missing() {
  case $1 in
    engine)
      need g++ has_program g++
      need cmake has_program cmake
      need ninja-build has_program ninja
      need ccache has_program ccache
      need libfmt-dev has_header fmt/format-inl.h
      need libhwy-dev has_header hwy/highway.h
      need libprotozero-dev has_header protozero/pbf_reader.hpp
      need libcli11-dev has_header CLI/CLI.hpp
      need rapidjson-dev has_header rapidjson/reader.h
      need libxxhash-dev has_header xxhash.h
      ;;
    extension) need python3-dev has_python_headers ;;
    googletest) need libgtest-dev has_header gtest/gtest.h ;;
    cross)
      need "g++-${other_architecture/_/-}-linux-gnu" has_program "$other_architecture-linux-gnu-g++"
      need qemu-user has_program "qemu-$other_architecture"
      need googletest test -e /usr/src/googletest/googletest/src/gtest-all.cc
      ;;
    clang)
      need clang-19 has_program clang++-19
      need llvm-19 has_program llvm-symbolizer-19
      need libclang-rt-19-dev compgen -G '/usr/lib/llvm-19/lib/clang/19/lib/linux/*fuzzer*'
      ;;
    browser) need chromium has_program chromium ;;
    lint) need clang-format-19 has_program clang-format-19 ;;
    llama)
      need g++ has_program g++
      need cmake has_program cmake
      ;;
    tidy) need clang-tidy-19 has_program clang-tidy-19 ;;
    models | tools | test | headers | packaging | bench | export | applications) ;;
    genai | optimum | clients | language) ;;
    *)
      echo "$0: there is no group '$1'" >&2
      exit 2
      ;;
  esac
  if [[ -e scripts/requirements/$1.txt && ! -x $venv/bin/pip ]]; then
    need python3-venv python3 -c 'import ensurepip, venv'
  fi
}

install_debian_packages() {
  local as_root=()
  if ((EUID != 0)); then as_root=(sudo -n); fi
  if ! { has_program apt-get && "${as_root[@]}" true; } &>/dev/null; then
    echo "Some packages are missing, and installing them takes apt and root. On Debian 12:" >&2
    echo "    sudo apt-get install $*" >&2
    exit 1
  fi
  echo "Installing Debian packages: $*"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "$@"
}

packages_of() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

install_python_packages() {
  local list=scripts/requirements/$1.txt installed=$venv/installed-$1.txt
  if [[ ! -e $list ]] || cmp -s "$list" "$installed"; then return; fi
  if [[ ! -x $venv/bin/pip ]]; then
    echo "Making the virtual environment $venv"
    python3 -m venv "$venv"
    if [[ -n ${BASE_VENV:-} ]]; then packages_of "$BASE_VENV" >"$(packages_of "$venv")/base.pth"; fi
  fi
  echo "Installing into $venv: $(paste -s -d ' ' "$list")"
  # The applications would bring onnxruntime, which their test must do without.
  local options=(--quiet --disable-pip-version-check)
  if [[ $1 == applications ]]; then options+=(--no-deps); fi
  if [[ $1 == llama ]]; then
    options+=(--no-binary llama-cpp-python --no-cache-dir)
    local -x CMAKE_ARGS="-DLLAVA_BUILD=OFF -DCMAKE_PROJECT_llama.cpp_INCLUDE=$PWD/scripts/llama_options.cmake"
  fi
  # What is hidden in the base environment is not used, so its requirements do not matter.
  if [[ -n ${BASE_VENV:-} ]]; then options+=(--no-warn-conflicts); fi
  "$venv/bin/python" -m pip install "${options[@]}" --requirement "$list"
  cp "$list" "$installed"
}

# tests/c_api/CMakeLists.txt names the same release.
fetch_onnxruntime_headers() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/pellucid/src/onnxruntime-1.24.2
  if [[ -d $folder ]]; then return; fi
  echo "Fetching onnxruntime's headers into $folder"
  if ! "$venv/bin/python" scripts/fetch_onnxruntime.py "$folder"; then
    echo "$0: without those headers, most tests of the C interface are left out" >&2
    if [[ -n ${CI:-} ]]; then exit 1; fi
  fi
}

for group in "$@"; do find_missing "$group"; done
if ((${#missing[@]} > 0)); then install_debian_packages "${missing[@]}"; fi
if [[ " $* " == *" engine "* ]]; then
  scripts/fetch_sources.sh || echo "$0: CMake will try to download those sources instead" >&2
fi
for group in "$@"; do install_python_packages "$group"; done
if [[ " $* " == *" headers "* ]]; then fetch_onnxruntime_headers; fi
