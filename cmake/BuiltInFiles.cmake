# Writes the rule files that passes use and the tables of facts into source files, and sets
# built_in_sources to their paths.

# Defines `function`, which `header` declares: the texts of the files, by their path in `folder`.
function(build_in function header folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE patterns)
  file(GLOB paths CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/${folder} ${patterns})
  set(entries "")
  foreach(path ${paths})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${path})
    file(READ ${folder}/${path} text)
    string(APPEND entries "      {\"${path}\", R\"text(${text})text\"},\n")
  endforeach()

  cmake_path(GET folder FILENAME name)
  set(source ${PROJECT_BINARY_DIR}/built_in_${name}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "@header@"

const std::map<std::string_view, std::string_view>& @function@() {
  static const std::map<std::string_view, std::string_view> kFiles = {
@entries@  };
  return kFiles;
}
]])
  set(built_in_sources ${built_in_sources} ${source} PARENT_SCOPE)
endfunction()

build_in(pt2opt::match::builtInFiles match/rule.h rules
  *.rules fuse/*.rules target/*.rules examples/complex_rotary.rules)
build_in(pt2opt::builtInFacts target/facts.h lib/target/facts *.facts)
