# Finds the libraries and LibTorch through CMAKE_PREFIX_PATH. With PT2OPT_FETCH, what is not there
# is installed from conda-forge first.

if(SKBUILD)
  # pip hides the user's packages from a build by way of PYTHONPATH.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -E ${PROJECT_SOURCE_DIR}/python/pt2opt/_pytorch.py
    OUTPUT_VARIABLE users_libtorch OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_library(PT2OPT_TORCH_CPU torch_cpu PATHS ${users_libtorch} NO_DEFAULT_PATH)
endif()
# Not find_package(Torch): that wants CUDA's compiler for a CUDA build, and pt2opt needs only the
# CPU libraries of any build.
find_library(PT2OPT_TORCH_CPU torch_cpu)

set(packages CLI11 fmt libdeflate miniz nlohmann_json simdjson simdutf spdlog)
if(PT2OPT_FETCH)
  set(fetched ${PROJECT_BINARY_DIR}/deps)
  set(lacks_any OFF)
  foreach(package ${packages})
    find_path(PT2OPT_HAS_${package} NAMES ${package}Config.cmake ${package}-config.cmake
      PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH
      PATH_SUFFIXES lib/cmake/${package} share/cmake/${package} NO_DEFAULT_PATH NO_CACHE)
    if(NOT PT2OPT_HAS_${package})
      set(lacks_any ON)
    endif()
  endforeach()
  string(TOLOWER "${packages};mimalloc" specs)
  if(NOT PT2OPT_TORCH_CPU)
    list(APPEND specs "libtorch=2.14.1=cpu_mkl*")
  endif()
  if((lacks_any OR NOT PT2OPT_TORCH_CPU) AND NOT EXISTS ${fetched}/.ready)
    find_package(Python REQUIRED)
    execute_process(
      COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/create_env.py ${fetched} ${specs}
      COMMAND_ERROR_IS_FATAL ANY)
    file(TOUCH ${fetched}/.ready)
  endif()
  list(PREPEND CMAKE_PREFIX_PATH ${fetched})
endif()

find_package(Threads REQUIRED)
foreach(package ${packages})
  find_package(${package} CONFIG REQUIRED)
endforeach()
find_package(mimalloc CONFIG QUIET) # Only for speed.
if(TARGET libdeflate::libdeflate_shared)
  set(PT2OPT_LIBDEFLATE libdeflate::libdeflate_shared)
else()
  set(PT2OPT_LIBDEFLATE libdeflate::libdeflate_static)
endif()

function(import_libtorch target libdir includes)
  file(STRINGS ${includes}/torch/headeronly/version.h lines REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" parts "${lines}")
  list(JOIN parts . version)
  if(version VERSION_LESS 2.12)
    message(FATAL_ERROR "pt2opt needs LibTorch 2.12 or later, and that in ${libdir} is ${version}")
  endif()
  add_library(${target} INTERFACE IMPORTED)
  set_target_properties(${target} PROPERTIES VERSION ${version})
  target_include_directories(${target} INTERFACE ${includes})
  target_link_libraries(${target} INTERFACE ${libdir}/libtorch_cpu.so ${libdir}/libc10.so)
endfunction()

find_library(PT2OPT_TORCH_CPU torch_cpu REQUIRED)
get_filename_component(PT2OPT_TORCH_LIBDIR ${PT2OPT_TORCH_CPU} DIRECTORY)
# The headers beside the library come first, since those of another version may be around.
find_path(PT2OPT_TORCH_INCLUDE torch/library.h PATHS ${PT2OPT_TORCH_LIBDIR}/../include NO_DEFAULT_PATH)
find_path(PT2OPT_TORCH_INCLUDE torch/library.h REQUIRED)
import_libtorch(pt2opt_libtorch ${PT2OPT_TORCH_LIBDIR} ${PT2OPT_TORCH_INCLUDE})
get_target_property(PT2OPT_TORCH_VERSION pt2opt_libtorch VERSION)
