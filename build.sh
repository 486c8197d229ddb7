#!/usr/bin/env bash
# ./build.sh        builds build/bin/pantile, pantile-inspector, pantile-bench and libpantile-c.so
# ./build.sh demo   builds them, and runs a linear layer on the Xe emulator
# ./build.sh test   builds everything, and runs the tests; further arguments go to ctest
#
# On Debian 12, with root or sudo, it first installs what is missing. Elsewhere it builds with the system's libraries if
# they suffice, and otherwise with conda-forge's, which it installs in build-conda and which need no root.
# Further CMake options can be given in PANTILE_CMAKE_OPTIONS.
set -euo pipefail
cd "$(dirname "$0")"

debian=(cmake ninja-build ccache pkg-config g++ clang-22 lld-22 llvm-22-dev libmlir-22-dev spirv-tools libfmt-dev
  nlohmann-json3-dev libcli11-dev ocl-icd-opencl-dev libimgui-dev libglfw3-dev libgl-dev libstb-dev libgl1-mesa-dri
  libminizip-dev zlib1g-dev libzstd-dev fonts-dejavu-core catch2 python3-numpy python3-dev)
debian_for_tests=(git make llvm-22-tools mlir-22-tools xvfb xauth xdotool libopenblas-dev libdnnl-dev libze-dev)
conda=('cmake>=3.25' ninja clangxx=22 lld=22 llvmdev=22 mlir=22 spirv-tools fmt nlohmann_json cli11 minizip zlib zstd)
conda_for_tests=(catch2=2.13 level-zero-devel libopenblas python numpy git make)
conda_prefix=$PWD/build-conda

read -ra user_options <<<"${PANTILE_CMAKE_OPTIONS:-}"
programs=(pantile pantile-bench pantile-c)

stop() {
  printf 'build.sh: %s\n' "$@" >&2
  exit 2
}

# Fails if this is not Debian 12, or if something is missing and there is no way to become root.
install_from_debian() {
  local missing=() package as_root=()
  grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release || return 1
  for package in "${debian[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || sudo -v; }; then
      echo "build.sh: root could install what is missing with: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || stop "apt-get update failed"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    stop "apt-get install failed"
}

install_from_conda() {
  local missing=() package manager verb=create record=$conda_prefix/installed-by-build-sh
  for package in "${conda[@]}"; do grep -qsxF "$package" "$record" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  manager=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $manager ]] || stop "install what is missing, or put micromamba, mamba or conda on the PATH and run this again." \
    "It will then take these from conda-forge, without root: ${missing[*]}"
  if [[ -d $conda_prefix/conda-meta ]]; then verb=install; fi
  echo "Installing from conda-forge, in $conda_prefix: ${missing[*]}"
  "$manager" "$verb" --yes --prefix "$conda_prefix" --override-channels --channel conda-forge "${conda[@]}" ||
    stop "conda-forge could not supply what is named above"
  printf '%s\n' "${conda[@]}" >"$record"
}

# Its arguments are CMake options.
configure() {
  local options=()
  if [[ ! -f build/CMakeCache.txt ]]; then
    options+=(--toolchain "$PWD/cmake/toolchain.cmake")
    if command -v ninja >/dev/null; then options+=(-G Ninja); fi
    if command -v ccache >/dev/null; then
      # ccache needs these two settings to keep what was built with a precompiled header.
      options+=("-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_DEPEND=1;CCACHE_SLOPPINESS=pch_defines,time_macros;ccache")
    fi
  fi
  cmake -S . -B build --log-level=WARNING "${options[@]}" "$@" "${user_options[@]}"
}

configure_with_system() {
  if ! command -v cmake >/dev/null; then
    echo "build.sh: CMake 3.25 is missing. pantile also needs g++ 12 or clang 22, LLVM and MLIR 22, SPIRV-Tools, fmt," \
      "nlohmann-json, CLI11, minizip and zlib." >&2
    return 1
  fi
  configure
}

# conda-forge's Dear ImGui is not the inspector's, so that is left out. So are the system's libraries, which may have been
# built with another C++ library.
configure_with_conda() {
  export PATH=$conda_prefix/bin:$conda_prefix/libexec/llvm:$PATH
  grep -qsF "PANTILE_LLVM_ROOT:PATH=$conda_prefix" build/CMakeCache.txt || rm -rf build/CMakeCache.txt build/CMakeFiles
  configure "-DCMAKE_CXX_COMPILER=$conda_prefix/bin/clang++" -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS=-fuse-ld=lld \
    "-DPANTILE_LLVM_ROOT=$conda_prefix" "-DCMAKE_PREFIX_PATH=$conda_prefix" -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF \
    -DPANTILE_INSPECTOR=OFF "${conda_options[@]}"
}

set_up() {
  if [[ ! -d $conda_prefix ]]; then
    if install_from_debian; then
      configure || stop "CMake failed"
      return
    fi
    if configure_with_system; then return; fi
  fi
  install_from_conda
  configure_with_conda || stop "CMake failed with the packages in $conda_prefix"
}

# A compiler that holds MLIR's headers takes up to 2.5 GB.
jobs=$(awk -v cores="$(nproc)" '/MemTotal/ { fit = int($2 / 2500000); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' /proc/meminfo)

case "${1:-build}" in
  build | demo)
    conda_options=(-DPANTILE_TESTS=OFF)
    set_up
    if grep -qiE '^PANTILE_INSPECTOR:BOOL=(ON|TRUE|YES|1)$' build/CMakeCache.txt; then
      programs+=(pantile-inspector)
    else
      echo "The inspector is left out. It needs Dear ImGui 1.86, GLFW and stb; a wheel from Debian 12 holds it."
    fi
    cmake --build build -j "$jobs" --target "${programs[@]}"
    if [[ ${1:-} == demo ]]; then
      build/bin/pantile run linear --target xe-pvc --trace build/linear.trace
      if [[ -x build/bin/pantile-inspector ]]; then
        echo "To step through its passes: build/bin/pantile-inspector build/linear.trace"
      fi
    fi
    ;;
  test)
    shift
    conda_options=(-DPANTILE_TESTS=ON "-DPANTILE_PYTHON=$conda_prefix/bin/python3")
    debian+=("${debian_for_tests[@]}")
    conda+=("${conda_for_tests[@]}")
    set_up
    cmake --build build -j "$jobs"
    ctest --test-dir build -j "$jobs" --output-on-failure --no-tests=error "$@"
    ;;
  install) # For .ci/run.
    shift
    debian+=("${debian_for_tests[@]}" "$@")
    install_from_debian || stop "this needs Debian 12, and root or sudo"
    ;;
  *)
    echo "usage: ./build.sh [demo | test [CTEST ARGUMENTS]]" >&2
    exit 2
    ;;
esac
