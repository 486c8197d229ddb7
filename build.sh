#!/usr/bin/env bash
# ./build.sh        builds build/bin/pantile, pantile-inspector, pantile-bench and libpantile-c.so
# ./build.sh demo   builds them, and runs a linear layer on the Xe emulator
# ./build.sh test   builds everything, and runs the tests; further arguments go to ctest
#
# On Debian 12 it first installs what is missing. Further CMake options can be given in PANTILE_CMAKE_OPTIONS.
set -euo pipefail
cd "$(dirname "$0")"

packages=(cmake ninja-build ccache pkg-config g++ clang-22 lld-22 llvm-22-dev libmlir-22-dev spirv-tools libfmt-dev
  nlohmann-json3-dev libcli11-dev ocl-icd-opencl-dev libimgui-dev libglfw3-dev libgl-dev libstb-dev libgl1-mesa-dri
  libminizip-dev zlib1g-dev libzstd-dev fonts-dejavu-core catch2 python3-numpy python3-dev)
test_packages=(git llvm-22-tools mlir-22-tools xvfb xauth xdotool libopenblas-dev libdnnl-dev libze-dev)

install_missing() {
  local missing=() package as_root=()
  if ! grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
    needs="pantile needs what these Debian 12 packages hold: $*"
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "build.sh: as root, run: apt-get install ${missing[*]}" >&2; exit 2; }
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

configure() {
  local options=()
  read -ra options <<<"${PANTILE_CMAKE_OPTIONS:-}"
  if [[ ! -f build/CMakeCache.txt ]]; then
    if command -v ninja >/dev/null; then options+=(-G Ninja); fi
    if command -v ccache >/dev/null; then
      # ccache needs these two settings to keep what was built with a precompiled header.
      options+=("-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_DEPEND=1;CCACHE_SLOPPINESS=pch_defines,time_macros;ccache")
    fi
    if [[ -z ${CXX:-} ]] && command -v clang++-22 >/dev/null; then
      options+=(-DCMAKE_CXX_COMPILER=clang++-22)
      if command -v ld.lld-22 >/dev/null; then options+=(-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld-22); fi
    fi
  fi
  cmake -S . -B build --log-level=WARNING "${options[@]}" || { echo "build.sh: ${needs:-CMake failed}" >&2; exit 2; }
}

# A compiler that holds MLIR's headers takes up to 2.5 GB.
jobs=$(awk -v cores="$(nproc)" '/MemTotal/ { fit = int($2 / 2500000); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' /proc/meminfo)

case "${1:-build}" in
  build | demo)
    install_missing "${packages[@]}"
    configure
    cmake --build build -j "$jobs" --target pantile pantile-inspector pantile-bench pantile-c
    if [[ ${1:-} == demo ]]; then
      build/bin/pantile run linear --target xe-pvc --trace build/linear.trace
      echo "To step through its passes: build/bin/pantile-inspector build/linear.trace"
    fi
    ;;
  test)
    shift
    install_missing "${packages[@]}" "${test_packages[@]}"
    configure
    cmake --build build -j "$jobs"
    ctest --test-dir build -j "$jobs" --output-on-failure --no-tests=error "$@"
    ;;
  install) # For .ci/run.
    shift
    install_missing "${packages[@]}" "${test_packages[@]}" "$@"
    ;;
  *)
    echo "usage: ./build.sh [demo | test [CTEST ARGUMENTS]]" >&2
    exit 2
    ;;
esac
