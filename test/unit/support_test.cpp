#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <stdexcept>

#include "support/encoding.h"
#include "support/output_file.h"
#include "support/sizes.h"
#include "support/text.h"
#include "support/threads.h"

namespace pt2opt {

TEST_CASE("sizes are read as people write them") {
  CHECK(parseSize("4096") == 4096);
  CHECK(parseSize("64MiB") == 64 << 20);
  CHECK(parseSize("1.5 kB") == 1500);
  for (const char* wrong : {"", "-1", "MiB", "1 parsec", "nan"})
    CHECK_THROWS_AS(parseSize(wrong), Error);
  CHECK(formatSize(1536) == "1.5 KiB");
}

TEST_CASE("printable text cannot steer a terminal") {
  CHECK(printable("a\n\x1b[0m größe") == "a\\n\\x1b[0m größe");
  CHECK(printable("\xC2\x9B\xFF") == "\\x9b\\ufffd");
  CHECK(printable("\xED\xB2\x80 \xED\x9F\xBF \xE2\x82") == "\\udc80 \xED\x9F\xBF \\ufffd\\ufffd");
}

TEST_CASE("encodings") {
  using namespace std::string_literals;
  CHECK(toUtf8("\xFF\xFE{\0\xF6\0\x3D\xD8\x00\xDE"s) == "{ö😀");
  CHECK(toBase64("Ma") == "TWE=");
  CHECK(fromBase64("/w\nA=") == "\xFF\0"s);
  CHECK_THROWS_AS(fromBase64("a*"), Error);
}

TEST_CASE("an output appears on commit, and not before") {
  const std::string path =
      std::filesystem::temp_directory_path() / ("pt2opt-unit-" + std::to_string(getpid()));
  OutputFile(path).append("abandoned");
  CHECK(!std::filesystem::exists(path));
  OutputFile file(path);
  const uint64_t gap = file.skip(2);
  file.append("cdXX");
  file.rewind(4);
  file.overwrite(gap, "ab");
  file.commit();
  CHECK(File::open(path)->size() == 4);
  CHECK(File::open(path)->readText(0, 4) == "abcd");
  std::filesystem::remove(path);
}

TEST_CASE("a failure on another thread reaches the caller") {
  const auto work = [](size_t index) {
    if (index == 7) throw std::range_error("7");
  };
  CHECK_THROWS_AS(forEachInParallel(20, 2, work), std::range_error);
}

}  // namespace pt2opt
