# For build.sh, the presets and the wheel: clang 22 and lld 22 where they are installed, unless a compiler has been chosen.

if(NOT CMAKE_CXX_COMPILER AND "$ENV{CXX}" STREQUAL "")
  find_program(PANTILE_CLANG clang++-22)
  find_program(PANTILE_LLD ld.lld-22)
  if(PANTILE_CLANG)
    set(CMAKE_CXX_COMPILER ${PANTILE_CLANG})
  endif()
  if(PANTILE_CLANG AND PANTILE_LLD)
    set(CMAKE_EXE_LINKER_FLAGS_INIT -fuse-ld=lld-22)
  endif()
endif()
