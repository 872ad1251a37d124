include(${CMAKE_CURRENT_LIST_DIR}/pt2optTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/pt2optRewrite.cmake)
