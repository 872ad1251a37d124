# Writes the rule files that passes use into a source file, and sets built_in_rules to its path.

file(GLOB rule_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/rules
  rules/*.rules rules/fuse/*.rules rules/target/*.rules)
set(entries "")
foreach(path ${rule_files})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS rules/${path})
  file(READ rules/${path} text)
  string(APPEND entries "      {\"${path}\", R\"rules(${text})rules\"},\n")
endforeach()

set(built_in_rules ${PROJECT_BINARY_DIR}/built_in_rules.cpp)
file(CONFIGURE OUTPUT ${built_in_rules} @ONLY CONTENT [[
#include "match/rule.h"

const std::map<std::string_view, std::string_view>& pt2opt::match::builtInFiles() {
  static const std::map<std::string_view, std::string_view> kFiles = {
@entries@  };
  return kFiles;
}
]])
