#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <random>

#include "io/archive.h"
#include "io/encoding/json_reader.h"
#include "io/encoding/safetensors.h"
#include "io/torch_save.h"
#include "ir/tensor/relayout.h"
#include "test/fuzz/targets.h"
#include "test/unit/small_programs.h"

namespace pt2opt {
using Catch::Matchers::ContainsSubstring;
namespace {

const std::string kFixtures = FIXTURES;

std::string contentOf(const std::string& path) {
  return File::open(path)->readText(0, File::open(path)->size());
}

std::string canonical(const std::string& text) {
  std::string result;
  JsonDocument(text).read([&](JsonValue& root) { result = root.canonical(); });
  return result;
}

}  // namespace

TEST_CASE("JSON passes through in one spelling") {
  CHECK(canonical(R"({"b": [-0.0, 9007199254740993, -Infinity], "a": "ö\ud800"})") ==
        R"({"a":"\u00f6\ud800","b":[-0.0,9007199254740993,-Infinity]})");
  CHECK_THROWS_WITH(canonical(R"({"a": [1, nul]})"), ContainsSubstring("a[1]"));
  CHECK_THROWS_AS(canonical("{} {}"), Error);
}

TEST_CASE("a large JSON file reads the same twice, and its equal strings are kept once") {
  // It ends at the edge of a page, so nothing after it belongs to the file.
  constexpr size_t kSize = size_t{12} << 20;
  const std::string item = '"' + std::string(1000, 'x') + R"(\n",)";
  std::string text = R"({"traces": [)";
  size_t count = 0;
  for (; text.size() + (2 * item.size()) < kSize; ++count) text += item;
  text += R"("last"], "version": 1)";
  text.resize(kSize - 1, ' ');
  const auto file = File::scratch();
  file->write(0, text + "}");

  JsonDocument document(JsonText::of(*file));
  for (int turn = 0; turn < 2; ++turn) {
    std::vector<std::shared_ptr<const std::string>> strings;
    document.readMember("traces", [&](JsonValue& list) {
      list.items([&](JsonValue& trace) { strings.push_back(trace.sharedString()); });
    });
    REQUIRE(strings.size() == count + 1);
    CHECK(*strings.front() == std::string(1000, 'x') + "\n");
    CHECK(strings.front() == strings[count - 1]);
    CHECK(*strings.back() == "last");
  }
  document.excerpt("version").read(
      [](JsonValue& root) { CHECK(root.canonical() == R"({"version":1})"); });
}

TEST_CASE("a zip is aligned, and its checksums are checked on reading") {
  OutputFile file(File::scratch());
  ZipWriter zip(file, "root/");
  zip.add("a", "first");
  zip.addWritten("folder/b", [](OutputFile& entry) { entry.append("second"); });
  zip.finish();
  const Entries entries = readZip(file.writtenSince(0));
  CHECK(entries.at("folder/b")->read().view() == "second");
  CHECK(entries.at("folder/b")->fileRange()->offset % kAlignment == 0);
  file.overwrite(entries.at("a")->fileRange()->offset, "F");
  CHECK_THROWS_WITH(entries.at("a")->read(), ContainsSubstring("CRC-32"));
}

TEST_CASE("copying ahead changes no byte, whatever becomes of the tensors") {
  Package package = load(kFixtures + "/versions/torch-2.14.pt2");
  for (const std::string name : {"first", "second"}) {
    const std::shared_ptr<File> file = File::scratch();
    const std::string bytes(1 << 20, name[0]);
    file->write(0, bytes);
    package.programs[0].state[name].tensor.storage =
        fileStorage({file, 0, bytes.size()}, crc32Of(bytes));
  }
  OutputFile eager(File::scratch());
  OutputFile plain(File::scratch());
  ArchiveWriter writer(eager, package.layout);
  writer.copyAhead(package, [] { return true; });
  CHECK(eager.position() > 2 << 20);
  SECTION("all stay") {}
  SECTION("the first goes") { package.programs[0].state.erase("first"); }
  SECTION("the second goes") { package.programs[0].state.erase("second"); }
  writer.write(package);
  ArchiveWriter(plain, package.layout).write(package);
  CHECK((fileStorage(eager.writtenSince(0))->read().view() ==
         fileStorage(plain.writtenSince(0))->read().view()));
}

TEST_CASE("pickled state keeps its views and ties") {
  SmallProgram b;
  Tensor tensor = countingTensor({2, 2});
  b.weight("whole", tensor);
  tensor.geometry = {{2}, {2}, 1};
  b.weight("column", tensor);
  OutputFile file(File::scratch());
  writePickledState(file, b.program, true);
  Program::State state;
  readPickledState(*fileStorage(file.writtenSince(0)), true, state);
  CHECK(state.at("column").isParameter);
  CHECK(state.at("column").tensor.storage == state.at("whole").tensor.storage);
  CHECK(haveSameElements(state.at("column").tensor, tensor));
}

TEST_CASE("safetensors holds logical values") {
  Tensor transposed = countingTensor({3, 2});
  transposed.geometry = {{2, 3}, {1, 2}};
  OutputFile file(File::scratch());
  const std::string id =
      writeSafetensors(file, {SafetensorsEntry::of("t", transposed)}, {{"pt2opt_id", ""}});
  const Safetensors read = readSafetensors(file.writtenSince(0).file);
  CHECK(haveSameElements(read.tensors.at("t"), transposed));
  CHECK(read.metadata.at("pt2opt_id") == id);
}

TEST_CASE("damaged archives are refused, and never crash") {
  std::mt19937 random(0);
  for (const std::string version : {"2.7", "2.14"}) {
    const std::string whole = contentOf(kFixtures + "/versions/torch-" + version + ".pt2");
    CHECK(fuzz("archive", whole));
    for (int trial = 0; trial < 100; ++trial) {
      CHECK(!fuzz("archive", whole.substr(0, random() % 4000)));
      std::string damaged = whole;
      damaged[damaged.size() - 1 - (random() % 1200)] = static_cast<char>(random());
      CHECK_NOTHROW(fuzz("archive", damaged));
    }
  }
}

}  // namespace pt2opt
