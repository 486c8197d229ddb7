# pantile::runtime   loads and launches packages; no LLVM
# pantile::pantile   the headers, with MLIR; one translation unit includes <pantile/implementation.hpp>
# pantile::compiled  the same, with that translation unit already built

include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
if(NOT TARGET pantile::toolchain)
  message(FATAL_ERROR ${pantile_toolchain_advice})
endif()

add_library(pantile_runtime INTERFACE)
target_compile_features(pantile_runtime INTERFACE cxx_std_20)
target_include_directories(pantile_runtime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                     $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(pantile_runtime INTERFACE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

add_library(pantile_pantile INTERFACE)
target_link_libraries(pantile_pantile INTERFACE pantile_runtime pantile::toolchain)

file(GLOB compiled_parts CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/compiled/*.cpp)
add_library(pantile_compiled STATIC ${compiled_parts})
target_link_libraries(pantile_compiled PUBLIC pantile_pantile)
set_target_properties(pantile_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ${PANTILE_UNITY_BUILD}
                                                  UNITY_BUILD_BATCH_SIZE 0)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT PANTILE_INSTALL)
  set_target_properties(pantile_compiled PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

foreach(part runtime pantile compiled)
  add_library(pantile::${part} ALIAS pantile_${part})
  set_target_properties(pantile_${part} PROPERTIES EXPORT_NAME ${part})
endforeach()
pantile_precompile(pantile_compiled mlir)

if(PANTILE_INSTALL)
  include(CMakePackageConfigHelpers)
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pantile)
  install(DIRECTORY include/pantile TYPE INCLUDE)
  install(TARGETS pantile_runtime EXPORT pantile-runtime)
  install(TARGETS pantile_pantile pantile_compiled EXPORT pantile-compiler)
  install(EXPORT pantile-runtime NAMESPACE pantile:: DESTINATION ${package_folder})
  install(EXPORT pantile-compiler NAMESPACE pantile:: DESTINATION ${package_folder})
  write_basic_package_version_file(pantile-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES cmake/pantile-config.cmake cmake/dependencies.cmake cmake/llvm.cmake
                ${PROJECT_BINARY_DIR}/pantile-config-version.cmake DESTINATION ${package_folder})
endif()
