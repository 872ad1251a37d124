# Half of the time that a source file takes goes into headers and templates which its neighbours
# need too. So the files of a folder are compiled, and linted, as one. Names in their anonymous
# namespaces therefore have to differ.

function(compile_by_folder target)
  if(NOT PT2OPT_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    string(REGEX MATCH "^[a-z]+(/[a-z]+)?/" folder ${path})
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
endfunction()
