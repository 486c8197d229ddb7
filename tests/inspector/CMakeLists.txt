if(NOT TARGET pantile-inspector)
  return()
endif()

pantile_test_program(inspector-tests models.cpp truth_test.cpp)
target_include_directories(inspector-tests PRIVATE ${PROJECT_SOURCE_DIR}/inspector)
target_link_libraries(inspector-tests PRIVATE pantile::compiled)
target_compile_definitions(inspector-tests PRIVATE PANTILE_PROGRAM="$<TARGET_FILE:pantile>")
add_dependencies(inspector-tests pantile)
add_test(NAME inspector/models COMMAND inspector-tests)

pantile_test_script(inspector/window window_test.py)
pantile_test_script(inspector/reading reading_test.py)
pantile_test_script(inspector/answers answers_test.py)
