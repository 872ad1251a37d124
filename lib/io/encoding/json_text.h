#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "support/bytes.h"

namespace pt2opt {

class File;
class Storage;

/// The text of a JSON document as simdjson needs it: in UTF-8, with readable bytes after its end.
///
/// A program's JSON can be larger than the graph that is made of it. So a large file is mapped
/// rather than copied, and its pages are given back once they have been read.
class JsonText {
 public:
  /// Takes UTF-8 or UTF-16.
  explicit JsonText(std::string saved);
  /// Both refuse a size past the limit before they read anything.
  static JsonText of(const File& file);
  static JsonText of(const Storage& entry);

  /// Without the padding.
  std::string_view view() const;
  /// Says that the reader has got to `position`. What lies before it can still be read, but slowly.
  void advanceTo(const char* position);

 private:
  explicit JsonText(Bytes mapping) : mapping_(std::move(mapping)) {}
  static JsonText of(const File& file, uint64_t offset, uint64_t size);

  /// One of these two holds the text and its padding.
  std::string copy_;
  Bytes mapping_;
  /// How many bytes at the start of the mapping have been given back.
  size_t released_ = 0;
};

}  // namespace pt2opt
