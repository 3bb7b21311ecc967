#!/usr/bin/env bash
# Puts the sources of the libraries that cmake/dependencies.cmake compiles into the user's cache,
# from Debian 12's source packages. It needs no root, and leaves apt's configuration as it is. On
# other systems it does nothing, and CMake downloads the same releases.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/pellucid/src
declare -A folders=([re2]=re2-2022-06-01 [utf8proc]=utf8proc-2.8.0 [zlib]=zlib-1.2.13)

missing=()
for name in "${!folders[@]}"; do
  folder=${folders[$name]}
  if [[ -d $cache/$folder ]]; then continue; fi
  if [[ -n ${PELLUCID_DEPS_DIR:-} && -d $PELLUCID_DEPS_DIR/src/$folder ]]; then continue; fi
  missing+=("$name")
done
if ((${#missing[@]} == 0)) || ! command -v apt-get >/dev/null; then exit 0; fi

# shellcheck disable=SC2016  # apt expands these.
mirrors=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
  'Release: bookworm' 'Component: main' 'Created-By: Packages' | sort -u)
if [[ -z $mirrors ]]; then exit 0; fi

echo "Fetching Debian's sources into $cache: ${missing[*]}"
mkdir -p "$cache"
work=$(mktemp -d "$cache/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial
for uri in $mirrors; do printf '%s %s bookworm main\n' deb "$uri" deb-src "$uri"; done >sources.list

private_apt() {
  apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- \
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Acquire::Languages=none \
    "$@" &>log || { cat log >&2 && false; }
}

# Debian leaves out the three files that RE2 generates.
generate_re2_tables() {
  private_apt download unicode-data
  dpkg-deb --extract unicode-data_*.deb data
  sed -i -e "s|^_UNICODE_DIR = .*|_UNICODE_DIR = 'data/usr/share/unicode'|" -e '/^from six/d' \
    "$1/unicode.py"
  perl "$1/make_perl_groups.pl" >"$1/perl_groups.cc"
  python3 -B "$1/make_unicode_casefold.py" >"$1/unicode_casefold.cc"
  python3 -B "$1/make_unicode_groups.py" >"$1/unicode_groups.cc"
}

private_apt update
private_apt source --download-only "${missing[@]}"
for name in "${missing[@]}"; do
  folder=${folders[$name]}
  # Unlike tar, CMake needs no further program for xz and bzip2.
  cmake -E tar xf "$name"_*.orig.tar.*[z2]
  if [[ $name == re2 ]]; then generate_re2_tables "$folder/re2"; fi
  mv -T "$folder"*/ "$cache/$folder"
done
