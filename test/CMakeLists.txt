if(PT2OPT_TESTS)
  find_package(Catch2 3 CONFIG REQUIRED)
  file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
  add_executable(unit_tests ${unit_sources})
  target_link_libraries(unit_tests PRIVATE pt2opt_lib Catch2::Catch2WithMain)
  target_compile_definitions(unit_tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_compile_options(unit_tests PRIVATE -O0)
  target_sources(unit_tests PRIVATE fuzz/targets.cpp ../cli/pipeline_file.cpp)
  compile_by_folder(unit_tests)
  # clang-tidy looks for it beside the file that joins the sources.
  configure_file(.clang-tidy .clang-tidy COPYONLY)
  add_dependencies(unit_tests pt2opt_aten)
  add_test(NAME unit COMMAND unit_tests)

  add_executable(pass_tests passes/runner.cpp)
  target_link_libraries(pass_tests PRIVATE pt2opt_lib fmt::fmt)
  target_compile_options(pass_tests PRIVATE -O0)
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

  # The Python package as a wheel lays it out, but of links, so that PYTHONPATH=build/python is enough.
  set(package ${PROJECT_BINARY_DIR}/python/pt2opt)
  file(REMOVE_RECURSE ${package})
  file(MAKE_DIRECTORY ${package}/lib/pt2opt)
  file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/pt2opt/*.py)
  foreach(path ${modules} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    cmake_path(GET path FILENAME name)
    file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
  endforeach()
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" series ${PT2OPT_TORCH_VERSION})
  file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpt2opt_aten.so
    ${package}/lib/pt2opt/libpt2opt_aten-${series}.so SYMBOLIC)

  # As a user builds them: with only the headers that get installed.
  foreach(tool own_pass checked_pass)
    add_executable(${tool} ../examples/cmake/${tool}.cpp)
    target_include_directories(${tool} PRIVATE ${PROJECT_BINARY_DIR}/installed-headers)
    target_link_libraries(${tool} PRIVATE $<LINK_ONLY:pt2opt::lib>)
    target_compile_options(${tool} PRIVATE -O0)
  endforeach()
endif()

if(PT2OPT_FUZZERS)
  add_executable(fuzz fuzz/main.cpp fuzz/targets.cpp ../cli/pipeline_file.cpp)
  target_link_libraries(fuzz PRIVATE pt2opt_lib)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzz pt2opt_aten)
endif()
