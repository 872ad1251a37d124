# Finds the libraries. Point CMAKE_PREFIX_PATH at them and at LibTorch.

find_package(Threads REQUIRED)
foreach(package CLI11 fmt libdeflate miniz nlohmann_json simdjson spdlog)
  find_package(${package} CONFIG REQUIRED)
endforeach()
cmake_path(SET PT2OPT_LIBDIR NORMALIZE ${simdjson_DIR}/../..)
if(TARGET libdeflate::libdeflate_shared)
  set(PT2OPT_LIBDEFLATE libdeflate::libdeflate_shared)
else()
  set(PT2OPT_LIBDEFLATE libdeflate::libdeflate_static)
endif()

# Not find_package(Torch): that wants CUDA's compiler for a CUDA build, and pt2opt needs only the
# CPU libraries of any build.
find_library(PT2OPT_TORCH_CPU torch_cpu REQUIRED)
get_filename_component(PT2OPT_TORCH_LIBDIR ${PT2OPT_TORCH_CPU} DIRECTORY)
find_library(PT2OPT_C10 c10 HINTS ${PT2OPT_TORCH_LIBDIR} REQUIRED)
find_path(PT2OPT_TORCH_INCLUDE torch/library.h HINTS ${PT2OPT_TORCH_LIBDIR}/../include REQUIRED)
add_library(pt2opt_libtorch INTERFACE IMPORTED)
target_include_directories(pt2opt_libtorch INTERFACE ${PT2OPT_TORCH_INCLUDE})
target_link_libraries(pt2opt_libtorch INTERFACE ${PT2OPT_TORCH_CPU} ${PT2OPT_C10})

file(STRINGS ${PT2OPT_TORCH_INCLUDE}/torch/headeronly/version.h version_lines
  REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts . PT2OPT_TORCH_VERSION)
if(PT2OPT_TORCH_VERSION VERSION_LESS 2.14)
  message(FATAL_ERROR "pt2opt needs LibTorch 2.14, and ${PT2OPT_TORCH_CPU} is ${PT2OPT_TORCH_VERSION}")
endif()
