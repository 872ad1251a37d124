# Fails the build if an include runs against the layers. Included, it adds the check to the build;
# run with -P, it is the check.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  file(GLOB layered CONFIGURE_DEPENDS lib/*/* passes/* cli/*)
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
set(below_support "")
set(below_ir support)
set(below_io ir support miniz.h simdjson.h)
set(below_eval ir support)
set(below_aten eval ir support ATen c10 torch)
set(below_analysis eval ir support)
set(below_pass analysis eval ir support)
set(below_run eval io ir support nlohmann)
set(below_report pass analysis io ir support nlohmann)
set(below_passes run pass analysis eval ir support)
set(below_cli passes report run pass analysis eval io ir support CLI spdlog)
set(guarded support ir io eval aten analysis pass run report passes cli
  ATen c10 torch CLI spdlog nlohmann miniz.h simdjson.h)

file(GLOB files ${ROOT}/lib/*/* ${ROOT}/passes/* ${ROOT}/cli/*)
foreach(file ${files})
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET folder FILENAME layer)
  file(STRINGS ${file} includes REGEX "^#include ")
  foreach(line ${includes})
    string(REGEX REPLACE "^#include [<\"]([^/>\"]*).*" "\\1" included "${line}")
    if(included IN_LIST guarded AND NOT included STREQUAL layer AND NOT included IN_LIST below_${layer})
      message(SEND_ERROR "${file}: ${layer} may not include ${included}")
    endif()
  endforeach()
endforeach()
