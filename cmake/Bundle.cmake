# Runs at install time: copies in every library that pt2opt needs, but for the C library's.

cmake_policy(VERSION 3.24...4.4)
set(destination ${CMAKE_INSTALL_PREFIX}/${private_dir})

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${executable} MODULES ${torch_module}
  RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX several
  PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|util|resolv)\\.so.*)$")
foreach(name ${several_FILENAMES})
  list(GET several_${name} 0 first)
  list(APPEND needed ${first})
endforeach()
list(FILTER needed EXCLUDE REGEX "/libpt2opt[^/]*$")

# MKL picks its kernels and its threading at run time, by file name.
if(needed MATCHES libmkl)
  file(GLOB picked_later ${torch_libdir}/libmkl_*.so.[0-9])
  list(FILTER picked_later INCLUDE REGEX "libmkl_(core|def|mc3|avx|vml_|intel_lp64|intel_thread|gnu_thread)")
  list(APPEND needed ${picked_later})
endif()
# pt2opt does without it, but a library of operators is linked against it.
if(torch_module)
  file(GLOB umbrella ${torch_libdir}/libtorch.so)
  list(APPEND needed ${umbrella})
endif()
file(INSTALL ${needed} DESTINATION ${destination} TYPE SHARED_LIBRARY FOLLOW_SYMLINK_CHAIN)

# Now nothing has to be looked for where it was at build time.
file(RPATH_SET FILE $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/pt2opt NEW_RPATH $ORIGIN/../${private_dir})
file(GLOB backends $ENV{DESTDIR}${destination}/libpt2opt_aten*.so)
foreach(library $ENV{DESTDIR}${destination}/libpt2opt.so ${backends})
  file(RPATH_SET FILE ${library} NEW_RPATH $ORIGIN)
endforeach()
