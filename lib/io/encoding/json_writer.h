#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ir/type.h"

namespace pt2opt {

class OutputFile;

/// A JSON string in ASCII, as Python writes it.
std::string quoteJson(std::string_view text);

/// Writes compact JSON as it goes, to a file or, without one, to a string.
class JsonWriter {
 public:
  explicit JsonWriter(OutputFile* file = nullptr) : file_(file) {}

  JsonWriter& key(std::string_view name);

  void null() { raw("null"); }
  void boolean(bool flag) { raw(flag ? "true" : "false"); }
  void integer(int64_t number);
  /// Always with a fraction or exponent. Infinities and NaN are strings, unless `bare`.
  void real(double number, bool bare = false);
  void string(std::string_view text);
  /// Inserts text that is JSON already: a value, or members of the open object. It may be empty.
  void raw(std::string_view json);

  template <class Body>
  void object(const Body& body, const Passthrough& passthrough = {}) {
    open('{');
    body();
    raw(passthrough);
    close('}');
  }

  /// An object with one member, whose value `body` writes.
  template <class Body>
  void variant(std::string_view tag, const Body& body) {
    object([&] {
      key(tag);
      body();
    });
  }

  template <class Range, class WriteItem>
  void array(const Range& range, const WriteItem& writeItem) {
    open('[');
    for (const auto& item : range) writeItem(item);
    close(']');
  }

  /// Writes what is buffered to the file. Without a file, it returns all that was written.
  std::string finish();

 private:
  void separate();
  void open(char bracket);
  void close(char bracket);

  OutputFile* file_;
  std::string text_;
  bool needsComma_ = false;
};

}  // namespace pt2opt
