#!/usr/bin/env bash
# Installs Pellucid in each supported way, outside the checkout, and uses the result.
#
#     scripts/check_install.sh BUILD_FOLDER DEMO_MODEL
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
model=$(realpath "$2")
tools=$checkout/.venv/bin
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

# With the release build's compiler, flags and relative paths, pip's builds are found in ccache.
export CXX=${CXX:-c++}
export SKBUILD_BUILD_DIR=build/wheel
export SKBUILD_CMAKE_DEFINE="PELLUCID_WERROR=${WERROR:-OFF}"
SKBUILD_CMAKE_DEFINE+=";CMAKE_PROJECT_INCLUDE=$checkout/scripts/share_ccache.cmake"

fail() {
  echo "$0: $*" >&2
  exit 1
}

# pip_install ENVIRONMENT REQUIREMENT
pip_install() {
  python3 -m venv --without-pip "$1"
  "$tools/pip" --python "$1/bin/python" install --quiet --no-compile "$2"
}

# check_package ENVIRONMENT REQUIREMENT [OPTION]
check_package() {
  echo "== pip install $2"
  pip_install "$1" "$2"
  "$1/bin/python" -I "$checkout/scripts/check_package.py" "$model" "${@:3}"
  python3 "$checkout/scripts/check_c_library.py" \
    "$("$1/bin/python" -I -c 'import pellucid; print(pellucid.get_library_path())')"
}

check_cmake_package() {
  echo "== cmake --install"
  cmake --install "$build" --prefix staged >/dev/null
  # The package must survive a move.
  mv staged prefix
  if nm --extern-only --demangle prefix/lib*/libpellucid.a | grep -E ' (inflate|unz|utf8proc_|re2::)'; then
    fail "the library's symbols would clash with a program's own zlib, utf8proc or RE2"
  fi
  python3 "$checkout/scripts/check_c_library.py" prefix/lib*/pellucid/libonnxruntime.so
  cp -r "$checkout/examples/cpp" example
  cmake -S example -B example/build -G Ninja --log-level=NOTICE -DCMAKE_PREFIX_PATH="$PWD/prefix"
  cmake --build example/build
  example/build/run_model "$model" | tee example/output
  prefix/bin/pellucid profile "$(sed -n 's/^trace: //p' example/output)" | grep Conv
}

# Leaves an sdist in dist/, and the wheel made from it in manylinux/.
build_distributions() {
  echo "== build and auditwheel"
  "$tools/python" -m build --quiet --outdir dist "$checkout"
  PATH=$tools:$PATH auditwheel repair --wheel-dir manylinux dist/*.whl
  wheel=$(realpath manylinux/*manylinux*.whl)
  local bytes files tag
  bytes=$(stat --format %s "$wheel")
  files=$(python3 -m zipfile --list "$wheel")
  tag=$(grep -o 'manylinux_2_[0-9]*' <<<"$wheel" | tail -n 1)
  echo "$(basename "$wheel"): $bytes bytes"
  if ((bytes >= 15000000)); then fail "the wheel is not under 15 MB"; fi
  if grep 'pellucid\.libs/[^ ]' <<<"$files"; then fail "auditwheel bundled a library"; fi
  if grep libpellucid_cuda <<<"$files"; then fail "the default wheel has the CUDA module"; fi
  if grep -qs '^12\.' /etc/debian_version && ! grep -q "$tag" "$checkout/docs/building.md"; then
    fail "docs/building.md does not name $tag"
  fi
}

check_cmake_package
build_distributions
check_package wheel "$wheel"
check_package extras "${wheel}[examples]" --extras
check_package sdist "$(realpath dist/*.tar.gz)"
check_package git "git+file://$checkout"
