#pragma once

#include <optional>

#include "ir/program.h"

namespace pt2opt {

/// The sizes that values have for the inputs that a program was exported with.
class Example {
 public:
  explicit Example(const Program& program);
  /// The sizes for other inputs than those, which give the symbols these values.
  explicit Example(SymbolValues symbols) : symbols_(std::move(symbols)), usesHints_(false) {}

  const SymbolValues& symbols() const { return symbols_; }
  /// Nothing for what is no tensor, and for sizes that depend on data.
  std::optional<Geometry> geometryOf(const Value& value) const;
  /// The bytes that the value takes on a storage of its own; 0 if it has no geometry.
  int64_t bytesOf(const Value& value) const;

 private:
  SymbolValues symbols_;
  bool usesHints_ = true;
};

}  // namespace pt2opt
