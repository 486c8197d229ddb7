# Puts the licence notices of the code that the wheel holds into its metadata, as licenses/third_party/NAME/. They are
# copied from the packages that it is built from.

option(PANTILE_NOTICES "Put the notices of the libraries that the wheel holds into it" ON)
if(NOT PANTILE_NOTICES)
  return()
endif()

function(pantile_install_notice name)
  foreach(notice ${ARGN})
    if(NOT EXISTS ${notice})
      message(FATAL_ERROR "The wheel holds ${name}, whose licence notice should be ${notice}. For a wheel that you will "
                          "not pass on, give pip -C cmake.define.PANTILE_NOTICES=OFF.")
    endif()
    cmake_path(GET notice FILENAME file_name)
    file(REAL_PATH ${notice} notice)
    install(FILES ${notice} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/third_party/${name} RENAME ${file_name})
  endforeach()
endfunction()

# Debian leaves the text of a common licence out of a package's notice, and names a file that has it.
function(pantile_install_debian_notice name package)
  set(notice /usr/share/doc/${package}/copyright)
  pantile_install_notice(${name} ${notice})
  file(READ ${notice} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" texts "${text}")
  list(REMOVE_DUPLICATES texts)
  pantile_install_notice(${name} ${texts})
endfunction()

pantile_install_debian_notice(llvm llvm-22-dev)
pantile_install_debian_notice(mlir libmlir-22-dev)
pantile_install_debian_notice(spirv-tools spirv-tools)
pantile_install_debian_notice(fmt libfmt-dev)
pantile_install_debian_notice(nlohmann-json nlohmann-json3-dev)
pantile_install_debian_notice(cli11 libcli11-dev)
pantile_install_debian_notice(minizip libminizip-dev)
pantile_install_debian_notice(zlib zlib1g-dev)
pantile_install_debian_notice(zstd libzstd-dev)
if(PANTILE_INSPECTOR)
  pantile_install_debian_notice(imgui libimgui-dev)
  pantile_install_debian_notice(stb libstb-dev)
  pantile_install_debian_notice(glfw libglfw3-dev)
endif()

# nanobind's hash map has its notice only at the top of its headers.
cmake_path(GET nanobind_DIR PARENT_PATH nanobind_root)
pantile_install_notice(nanobind ${nanobind_root}-${nanobind_VERSION}.dist-info/licenses/LICENSE)
pantile_install_notice(robin-map ${nanobind_root}/ext/robin_map/include/tsl/robin_map.h)
