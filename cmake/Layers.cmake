# Fails the build if an include runs against the layers, or lets a pass change a graph directly.
# Included, it adds the check to the build; run with -P, it is the check.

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
set(below_text target analysis infer eval io/schema io/encoding ir support)
set(below_io text eval io/schema io/encoding ir support)
set(below_analysis infer eval ir support)
set(below_target analysis eval ir support)
set(below_pass target analysis infer eval io/schema ir support)
set(below_fold pass ${below_pass})
set(below_run eval io io/schema io/encoding ir support)
set(below_measure run target eval io/schema io/encoding ir support)
set(below_assess measure analysis ${below_measure})
set(below_check measure run io io/encoding pass ${below_pass})
set(below_calibrate check ${below_check})
set(below_edit run io pass ${below_pass})
set(below_match check text run pass ${below_pass})
set(below_precision match check calibrate measure edit ${below_edit})
set(below_report assess target calibrate check measure run pass analysis io io/schema io/encoding ir support nlohmann)
set(below_passes assess precision measure fold ${below_precision})
set(below_cli passes report assess target check measure run pass analysis eval io text io/schema io/encoding ir support CLI spdlog)
set(guarded support ir io/encoding io/schema eval aten infer text io analysis target pass fold run measure
  assess calibrate check edit match precision report passes cli ATen c10 torch CLI spdlog nlohmann miniz.h simdjson.h simdutf.h)

# A graph can be changed only through ir/mutation.h. The readers of files need that to build one,
# with the help of infer. No header may hand it on.
set(may_mutate ir io/schema text infer pass)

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
    elseif(path MATCHES "mutation\\.h$" AND NOT (layer IN_LIST may_mutate AND file MATCHES "\\.cpp$"))
      message(SEND_ERROR "${file}: may not change a graph directly; go through the Rewriter")
    endif()
  endforeach()
endforeach()
