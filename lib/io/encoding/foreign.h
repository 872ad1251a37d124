#pragma once

#include <string>
#include <string_view>

#include "io/encoding/zip.h"

namespace pt2opt {

/// What a file that we cannot read really is, and what its owner can do.
struct Foreign {
  std::string what;
  std::string wayOut;
  /// False if the file is of no kind that we recognize.
  bool isKnown = true;
};

/// The first bytes of a file, enough to tell its kind.
std::string startOf(const File& file);
bool startsLikeJson(std::string_view start);

Foreign identifyForeign(std::string_view start);
Foreign identifyForeignZip(const Entries& entries);

}  // namespace pt2opt
