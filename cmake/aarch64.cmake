# The toolchain of `make test-aarch64`: it compiles for Linux on Arm, and runs the result under QEMU.

set(root ${CMAKE_CURRENT_LIST_DIR}/../.deps/aarch64)
cmake_path(NORMAL_PATH root)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER ${root}/tools/bin/aarch64-conda-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi) # Notes on how GCC 9 passed arguments.
set(CMAKE_PREFIX_PATH ${root}/libraries ${root}/libtorch/torch)
# The other places have libraries for this machine.
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
set(CMAKE_CROSSCOMPILING_EMULATOR
  ${root}/tools/bin/qemu-execve-aarch64 -L ${root}/tools/aarch64-conda-linux-gnu/sysroot
  -E LD_LIBRARY_PATH=${root}/libraries/lib:${root}/libtorch/torch/lib)
