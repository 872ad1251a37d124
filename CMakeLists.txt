cmake_minimum_required(VERSION 3.24)
project(pt2opt VERSION 0.2.0 LANGUAGES CXX DESCRIPTION "Rewrites torch.export programs")

if(SKBUILD OR NOT PROJECT_IS_TOP_LEVEL)
  set(is_embedded ON)
endif()
option(PT2OPT_FETCH "Install missing libraries from conda-forge into the build folder" ${is_embedded})
option(PT2OPT_BUNDLE "Install the libraries that pt2opt needs along with it" ON)
option(PT2OPT_TESTS "Build the unit tests" OFF)
option(PT2OPT_FUZZERS "Build the libFuzzer targets (needs Clang)" OFF)
option(PT2OPT_UNITY "Compile the files of each folder as one" ON)
option(PT2OPT_WERROR "Treat warnings as errors" OFF)
set(PT2OPT_OTHER_LIBTORCHES "" CACHE STRING "The folders of more LibTorches for which a wheel gets a back end")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# As fast here, and quicker to build.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/pt2opt)

include(cmake/Dependencies.cmake)
include(cmake/Unity.cmake)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> # GCC sees it in every moved variant.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-pointer> # And this in a Use, which unlinks itself.
  $<$<BOOL:${PT2OPT_WERROR}>:-Werror>)
# On Arm the compiler would round a * b + c once, where Python and x86 round twice.
add_compile_options(-ffp-contract=off)

# Everything but the command line and LibTorch.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS lib/*.cpp passes/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/lib/(aten|no_python)/[^/]*$")
include(cmake/BuiltInFiles.cmake)
add_library(pt2opt_lib SHARED ${core_sources} ${built_in_sources})
add_library(pt2opt::lib ALIAS pt2opt_lib)
set_target_properties(pt2opt_lib PROPERTIES
  OUTPUT_NAME pt2opt EXPORT_NAME lib VISIBILITY_INLINES_HIDDEN ON)
target_compile_features(pt2opt_lib PUBLIC cxx_std_20)
target_compile_options(pt2opt_lib PRIVATE -fno-semantic-interposition)
# For the loops over weights. It asks for vector instructions, and links no OpenMP library.
set_source_files_properties(lib/precision/weight_rows.cpp lib/precision/integer/rounding.cpp
  lib/precision/integer/input_transform.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math")
# What it needs itself, a newer libstdc++ included, is found beside it at run time.
target_link_options(pt2opt_lib PRIVATE LINKER:-Bsymbolic-functions INTERFACE LINKER:--allow-shlib-undefined)
target_include_directories(pt2opt_lib PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
  INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(pt2opt_lib PRIVATE
  fmt::fmt ${PT2OPT_LIBDEFLATE} miniz::miniz nlohmann_json::nlohmann_json simdjson::simdjson
  simdutf::simdutf Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(lib/eval/backend.cpp PROPERTIES COMPILE_DEFINITIONS
  "PT2OPT_VERSION=\"${PROJECT_VERSION}\";PT2OPT_TORCH_VERSION=\"${PT2OPT_TORCH_VERSION}\"")

# LibTorch, as a module that is loaded on first need.
file(GLOB aten_sources CONFIGURE_DEPENDS lib/aten/*.cpp)
function(add_backend target libtorch)
  add_library(${target} MODULE ${aten_sources})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${target} PRIVATE pt2opt_lib ${libtorch})
  if(SKBUILD)
    # python/pt2opt/_backend.py picks one by this name.
    get_target_property(version ${libtorch} VERSION)
    string(REGEX MATCH "^[0-9]+\\.[0-9]+" series ${version})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME pt2opt_aten-${series})
  endif()
  set(backends ${backends} ${target} PARENT_SCOPE)
endfunction()
add_backend(pt2opt_aten pt2opt_libtorch)
foreach(folder ${PT2OPT_OTHER_LIBTORCHES})
  list(LENGTH backends number)
  import_libtorch(pt2opt_libtorch_${number} ${folder}/lib ${folder}/include)
  add_backend(pt2opt_aten_${number} pt2opt_libtorch_${number})
endforeach()

# The loader knows a library by this name inside it, so an extension takes it for the real one.
add_library(pt2opt_no_python MODULE lib/no_python/no_python.cpp)
target_link_options(pt2opt_no_python PRIVATE LINKER:-soname,libtorch_python.so)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(pt2opt ${cli_sources})
add_executable(pt2opt::pt2opt ALIAS pt2opt)
# A compiled spdlog would ask for a newer libstdc++ than a wheel may.
target_link_libraries(pt2opt PRIVATE pt2opt_lib CLI11::CLI11 spdlog::spdlog_header_only fmt::fmt)
add_dependencies(pt2opt ${backends} pt2opt_no_python)
if(TARGET mimalloc)
  target_link_libraries(pt2opt PRIVATE mimalloc)
  set_source_files_properties(cli/allocator.cpp PROPERTIES COMPILE_DEFINITIONS PT2OPT_MIMALLOC)
endif()

foreach(target pt2opt_lib ${backends} pt2opt)
  compile_by_folder(${target})
endforeach()

include(cmake/Layers.cmake)
include(cmake/pt2optRewrite.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
endif()
if(PT2OPT_TESTS OR PT2OPT_FUZZERS)
  enable_testing()
  add_subdirectory(test)
endif()
