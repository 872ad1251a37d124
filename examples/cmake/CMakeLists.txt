# A build rule, and two tools with a pass of their own. It uses an installed pt2opt, or with
# -DPT2OPT_GIT=URL builds one.
cmake_minimum_required(VERSION 3.24)
project(own_pass CXX)

if(PT2OPT_GIT)
  include(FetchContent)
  FetchContent_Declare(pt2opt GIT_REPOSITORY ${PT2OPT_GIT} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(pt2opt)
else()
  find_package(pt2opt REQUIRED)
endif()

pt2opt_rewrite(TARGET model INPUT ../tiny/model.json OUTPUT model.pt2 PASSES default,strip CHECK)

foreach(tool own_pass checked_pass)
  add_executable(${tool} ${tool}.cpp)
  target_link_libraries(${tool} PRIVATE pt2opt::lib)
endforeach()
