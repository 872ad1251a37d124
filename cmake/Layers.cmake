# Fails the build if an include runs against the layers. Included, it adds the check to the build;
# run with -P, it is the check.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  file(GLOB_RECURSE layered CONFIGURE_DEPENDS lib/* passes/* cli/*)
  add_custom_command(OUTPUT layers.checked
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_LIST_FILE}
    COMMAND ${CMAKE_COMMAND} -E touch layers.checked
    DEPENDS ${layered} ${CMAKE_CURRENT_LIST_FILE}
    COMMENT "Checking that includes run one way")
  add_custom_target(pt2opt_layers ALL DEPENDS layers.checked)
  return()
endif()

cmake_minimum_required(VERSION 3.24)

# What each folder may include, besides itself.
set(below_support simdutf.h)
set(below_ir support)
set(below_io/encoding ir support miniz.h simdjson.h)
set(below_io/schema io/encoding ir support)
set(below_eval ir support)
set(below_aten eval ir support ATen c10 torch)
set(below_infer eval ir support)
set(below_text analysis infer eval io/schema io/encoding ir support)
set(below_io text eval io/schema io/encoding ir support)
set(below_analysis infer eval ir support)
set(below_pass analysis infer eval io/schema ir support)
set(below_fold pass analysis eval ir support)
set(below_run eval io io/schema io/encoding ir support nlohmann)
set(below_measure run eval io/schema io/encoding ir support)
set(below_edit run pass analysis infer eval io io/schema ir support)
set(below_precision match edit run pass analysis infer eval io io/schema ir support)
set(below_match text run pass analysis infer eval ir support)
set(below_report measure run pass analysis io io/schema io/encoding ir support nlohmann)
set(below_passes precision match measure edit fold run pass analysis infer eval io io/schema ir support)
set(below_cli passes report measure run pass analysis eval io text io/schema io/encoding ir support CLI spdlog)
set(guarded support ir io/encoding io/schema eval aten infer text io analysis pass fold run measure
  edit match precision report passes cli ATen c10 torch CLI spdlog nlohmann miniz.h simdjson.h simdutf.h)

set(layer_of_path "^(io/encoding|io/schema|[^/]+)")
file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/lib/* ${ROOT}/passes/* ${ROOT}/cli/*)
foreach(file ${files})
  string(REGEX REPLACE "^lib/" "" path ${file})
  string(REGEX MATCH ${layer_of_path} layer ${path})
  file(STRINGS ${ROOT}/${file} includes REGEX "^#include ")
  foreach(line ${includes})
    string(REGEX REPLACE "^#include [<\"]([^>\"]*).*" "\\1" path "${line}")
    string(REGEX MATCH ${layer_of_path} included ${path})
    if(included IN_LIST guarded AND NOT included STREQUAL layer AND NOT included IN_LIST below_${layer})
      message(SEND_ERROR "${file}: ${layer} may not include ${included}")
    endif()
  endforeach()
endforeach()
