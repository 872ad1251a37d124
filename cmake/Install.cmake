# A tree that can be moved: bin/pt2opt finds its libraries in lib/pt2opt, relative to itself.

set(private_dir lib/pt2opt)
set_target_properties(pt2opt PROPERTIES INSTALL_RPATH $ORIGIN/../${private_dir})
set_target_properties(pt2opt_lib ${backends} PROPERTIES INSTALL_RPATH $ORIGIN)
# The build folder is laid out alike. Otherwise CMake pads the search path with empty entries, which
# stand for the working folder.
set_target_properties(pt2opt pt2opt_lib ${backends} PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

if(PT2OPT_FETCH)
  # CMake leaves out libraries that lie in the build folder.
  set_property(TARGET pt2opt pt2opt_lib ${backends} APPEND PROPERTY INSTALL_RPATH ${fetched}/lib)
endif()

install(TARGETS pt2opt pt2opt_lib EXPORT pt2opt
  RUNTIME DESTINATION bin LIBRARY DESTINATION ${private_dir} INCLUDES DESTINATION include/pt2opt)
install(TARGETS ${backends} pt2opt_no_python LIBRARY DESTINATION ${private_dir})
# conda's compilers give every library a search path into their own folder.
install(CODE "file(RPATH_REMOVE FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${private_dir}/libpt2opt_no_python.so\")")
install(DIRECTORY rules schemas DESTINATION share/pt2opt)

# The tool prints these itself. They go where man, bash and zsh look, also in a Python environment.
set(share share)
if(SKBUILD)
  set(share ${SKBUILD_DATA_DIR}/share)
endif()
function(install_printed path)
  cmake_path(GET path PARENT_PATH folder)
  set(printed ${PROJECT_BINARY_DIR}/share/${path})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(TARGET pt2opt POST_BUILD COMMAND pt2opt ${ARGN} > ${printed})
  install(FILES ${printed} DESTINATION ${share}/${folder})
endfunction()
install_printed(man/man1/pt2opt.1 man)
install_printed(bash-completion/completions/pt2opt completion bash)
install_printed(zsh/site-functions/_pt2opt completion zsh)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(pt2optConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT pt2opt NAMESPACE pt2opt:: FILE pt2optTargets.cmake DESTINATION lib/cmake/pt2opt)
install(FILES cmake/pt2optConfig.cmake cmake/pt2optRewrite.cmake
  ${PROJECT_BINARY_DIR}/pt2optConfigVersion.cmake DESTINATION lib/cmake/pt2opt)

# pt2opt.h, and what it includes.
set(pending pt2opt.h)
set(installed "")
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST installed)
    continue()
  endif()
  list(APPEND installed ${header})
  unset(path)
  find_file(path ${header} PATHS include lib . NO_DEFAULT_PATH NO_CACHE REQUIRED)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${path} DESTINATION include/pt2opt/${folder})
  # The copy is for a test, and makes CMake come back here when the header changes.
  configure_file(${path} installed-headers/${header} COPYONLY)
  file(STRINGS ${path} includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE "#include \"(.*)\"" "\\1")
  list(APPEND pending ${includes})
endwhile()

if(SKBUILD)
  # What python/pt2opt/_backend.py needs to compile the back end for another series of PyTorch.
  install(DIRECTORY lib/aten DESTINATION share/pt2opt/backend)
  install(DIRECTORY lib/support DESTINATION share/pt2opt/backend FILES_MATCHING PATTERN *.h)
endif()

if(PT2OPT_BUNDLE)
  # A wheel uses the LibTorch of the PyTorch beside it.
  install(CODE "
    set(executable $<TARGET_FILE:pt2opt>)
    set(torch_module $<$<NOT:$<BOOL:${SKBUILD}>>:$<TARGET_FILE:pt2opt_aten>>)
    set(torch_libdir ${PT2OPT_TORCH_LIBDIR})
    set(private_dir ${private_dir})
    include(${PROJECT_SOURCE_DIR}/cmake/Bundle.cmake)")
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME pt2opt-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
