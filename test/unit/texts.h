#pragma once

#include <string>
#include <string_view>

#include "ir/printer.h"
#include "text/text.h"

namespace pt2opt {

inline text::Parsed parseText(std::string_view content) {
  return text::parse(content, "t.ir", &libTorch);
}

/// With its inline tensors as its state.
inline Program programOf(std::string_view content) {
  text::Parsed parsed = parseText(content);
  for (const auto& [fqn, tensor] : parsed.tensors) parsed.program.state[fqn].tensor = tensor;
  return std::move(parsed.program);
}

/// The cause of the Error that `work` throws, and its hint after a bar; empty if it throws none.
template <class Work>
std::string errorOf(const Work& work) {
  try {
    work();
    return "";
  } catch (const Error& error) {
    return error.what() + (error.hint().empty() ? "" : " | " + error.hint());
  }
}

}  // namespace pt2opt
