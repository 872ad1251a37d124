if(PT2OPT_TESTS)
  find_package(Catch2 3 CONFIG REQUIRED)
  file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
  add_executable(unit_tests ${unit_sources})
  target_link_libraries(unit_tests PRIVATE pt2opt_lib Catch2::Catch2WithMain)
  target_compile_definitions(unit_tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_compile_options(unit_tests PRIVATE -O0)
  target_sources(unit_tests PRIVATE fuzz/targets.cpp ../cli/pipeline_file.cpp
    ../cli/strictness.cpp)
  add_dependencies(unit_tests pt2opt_aten)
  add_test(NAME unit COMMAND unit_tests)

  add_executable(pass_tests passes/runner.cpp)
  target_link_libraries(pass_tests PRIVATE pt2opt_lib fmt::fmt)
  add_dependencies(pass_tests pt2opt_aten)
  add_test(NAME passes COMMAND pass_tests ${CMAKE_CURRENT_SOURCE_DIR}/passes)

  add_library(demo_operators MODULE operators/library.cpp)
  target_link_libraries(demo_operators PRIVATE pt2opt_libtorch)
  target_compile_options(demo_operators PRIVATE -O0)
  # It needs libtorch_python.so by name, as any extension does that PyTorch's helpers build.
  target_link_options(demo_operators PRIVATE LINKER:--no-as-needed $<TARGET_FILE:pt2opt_no_python>)
  add_dependencies(demo_operators pt2opt_no_python)
  add_library(misfit_operators MODULE operators/misfit.cpp)
  add_library(over_quota MODULE over_quota.cpp)
  set_target_properties(demo_operators misfit_operators over_quota PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  # As a user builds it: with only the headers that get installed.
  add_executable(own_pass ../examples/cmake/own_pass.cpp)
  target_include_directories(own_pass PRIVATE ${PROJECT_BINARY_DIR}/installed-headers)
  target_link_libraries(own_pass PRIVATE $<LINK_ONLY:pt2opt::lib>)
endif()

if(PT2OPT_FUZZERS)
  add_executable(fuzz fuzz/main.cpp fuzz/targets.cpp ../cli/pipeline_file.cpp)
  target_link_libraries(fuzz PRIVATE pt2opt_lib)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzz pt2opt_aten)
endif()
