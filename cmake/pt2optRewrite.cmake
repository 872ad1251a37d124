# pt2opt_rewrite(INPUT model.pt2 OUTPUT out.pt2 [TARGET name] [WEIGHTS file] [PASSES pipeline]
#                [CHECK] [OPTIONS flag...] [DEPENDS file...])
#
# Adds a rule that makes OUTPUT. Relative inputs are in the source folder, and a relative output is
# in the build folder. With TARGET, a target of that name builds it by default.
function(pt2opt_rewrite)
  cmake_parse_arguments(PARSE_ARGV 0 arg CHECK "INPUT;OUTPUT;TARGET;WEIGHTS;PASSES" "OPTIONS;DEPENDS")
  if(NOT arg_INPUT OR NOT arg_OUTPUT OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "pt2opt_rewrite needs INPUT and OUTPUT, and does not take '${arg_UNPARSED_ARGUMENTS}'")
  endif()
  cmake_path(ABSOLUTE_PATH arg_INPUT)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(flags ${arg_OPTIONS})
  if(arg_WEIGHTS)
    cmake_path(ABSOLUTE_PATH arg_WEIGHTS)
    list(APPEND flags --weights ${arg_WEIGHTS})
  endif()
  if(arg_PASSES)
    list(APPEND flags -p ${arg_PASSES})
  endif()
  if(arg_CHECK)
    list(APPEND flags --check)
  endif()
  add_custom_command(OUTPUT ${arg_OUTPUT}
    COMMAND pt2opt::pt2opt rewrite ${arg_INPUT} -o ${arg_OUTPUT} ${flags}
    DEPENDS pt2opt::pt2opt ${arg_INPUT} ${arg_WEIGHTS} ${arg_DEPENDS}
    VERBATIM)
  if(arg_TARGET)
    add_custom_target(${arg_TARGET} ALL DEPENDS ${arg_OUTPUT})
  endif()
endfunction()
