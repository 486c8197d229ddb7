find_package(CLI11 REQUIRED)
find_package(glfw3 REQUIRED)
find_package(OpenGL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(imgui REQUIRED IMPORTED_TARGET imgui stb)

add_executable(pantile-inspector main.cpp run.cpp)
target_include_directories(pantile-inspector PRIVATE . ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(pantile-inspector PRIVATE pantile::runtime PkgConfig::imgui glfw OpenGL::GL CLI11::CLI11)
pantile_precompile(pantile-inspector library)

if(PANTILE_INSTALL)
  install(TARGETS pantile-inspector)
endif()
