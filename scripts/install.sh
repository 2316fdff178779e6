#!/usr/bin/env bash
# Installs the outside programs that the longer checks need, unless they are there already.
#   scripts/install.sh apt PACKAGE...                  Debian packages
#   scripts/install.sh conda PROGRAM[,PROGRAM] SPEC... conda-forge packages, linked into .cache/bin
#                                                      (PROGRAM@TAG links a second version under that name)
#   scripts/install.sh pip NAME SPEC...                PyPI packages, in their own environment .cache/pip/NAME
set -euo pipefail
cache=$(cd "$(dirname "$0")/.." && pwd)/.cache

from_apt() {
  local missing=() sudo=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get -qq update
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}"
}

from_conda() {
  local programs prefix
  IFS=, read -ra programs <<<"$1"
  prefix=$cache/conda/${programs[0]}
  [ ! -x "$cache/bin/${programs[-1]}" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $1: see https://mamba.readthedocs.io" >&2
    exit 1
  fi
  micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "${@:2}"
  mkdir -p "$cache/bin"
  for program in "${programs[@]}"; do
    ln -sf "$prefix/bin/${program%@*}" "$cache/bin/$program"
  done
}

from_pip() {
  local prefix=$cache/pip/$1
  [ ! -e "$prefix/.installed" ] || return 0
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install -q "${@:2}"
  touch "$prefix/.installed"
}

"from_$1" "${@:2}"
