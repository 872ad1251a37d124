#include "text/arguments.h"

#include <fmt/format.h>

#include <algorithm>

#include "infer/arguments.h"
#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "io/schema/tags.h"
#include "ir/mutation.h"
#include "support/limits.h"
#include "support/text.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

/// The file's word for a kind of list, which stands before one whose items do not tell it.
std::string_view wordFor(const schema::ListTag& kind) {
  return kind.tag.substr(std::string_view("as_").size());
}

std::string spellList(const List& list) {
  const bool isNamed = list.of == List::Of::NamedArguments;
  std::vector<std::string> items;
  for (size_t i = 0; i < list.items.size(); ++i)
    items.push_back((isNamed ? quoteJson(list.keys[i]) + ": " : "") + spell(list.items[i]));
  if (isNamed) return "{" + join(items, ", ") + "}";
  const std::string_view word = list.of == kindOfList(list)
                                    ? ""
                                    : wordFor(schema::kListTags.at(static_cast<size_t>(list.of)));
  return fmt::format("{}[{}]", word, join(items, ", "));
}

/// What follows `json(`. As in a JSON file, it pins each value that it may name.
OpaqueArgument takeOpaque(Cursor& cursor, FindValue find) {
  OpaqueArgument opaque{cursor.takeString()};
  cursor.expect(",");
  const Place start = cursor.place();
  const std::string body = fmt::format("[{}]", cursor.takeBalanced());
  cursor.blaming(start, [&] {
    JsonDocument(body).read([&](JsonValue& list) {
      list.items([&](JsonValue& item) { opaque.body = item.canonical(); });
    });
  });
  if (opaque.body.empty()) throw cursor.expected("JSON");
  cursor.expect(")");
  for (const std::string_view word : split(opaque.body, '"')) {
    if (Value* value = find(std::string(word), std::nullopt))
      opaque.mentions.push_back(mutate(*value).pin());
  }
  return opaque;
}

Argument takeNested(Cursor& cursor, FindValue find, int depth) {
  const Place start = cursor.place();
  if (depth > limits::kTextNesting) throw cursor.error(start, "lists nest deeper than the limit");
  const auto takeItem = [&] { return takeNested(cursor, find, depth + 1); };
  if (cursor.take("{")) {
    List named{List::Of::NamedArguments};
    cursor.takeList("}", [&] {
      named.keys.push_back(cursor.takeString());
      cursor.expect(":");
      named.items.push_back(takeItem());
    });
    return {std::move(named)};
  }
  const std::string_view word = cursor.takeWord();
  const auto* kind = std::ranges::find(schema::kListTags, word, wordFor);
  if ((word.empty() || kind != schema::kListTags.end()) && cursor.take("[")) {
    List list;
    cursor.takeList("]", [&] { list.items.push_back(takeItem()); });
    list.of = word.empty() ? kindOfList(list) : kind->of;
    return {std::move(list)};
  }
  if (word == "json" && cursor.takeAdjacent("(")) return {takeOpaque(cursor, find)};
  cursor.moveTo(start);
  if (std::optional<Literal> literal = takeLiteral(cursor)) return {std::move(*literal)};
  if (word.empty() && cursor.peek() != '%') {
    throw cursor.expected("a value, a literal or a list",
                          cursor.peek() == '\'' ? "a string stands in double quotes" : "");
  }
  return Argument::of(*find(takeLabel(cursor), start));
}

}  // namespace

std::string spell(const Argument& argument) {
  return std::visit(Overloaded{
                        [](const Literal& literal) { return spell(literal); },
                        [](const Use& use) { return spellName(use.value().name()); },
                        [](const List& list) { return spellList(list); },
                        [](const Subgraph& subgraph) { return "@" + spellLabel(subgraph.name); },
                        [](const OpaqueArgument& opaque) {
                          return fmt::format("json({}, {})", quoteJson(opaque.tag), opaque.body);
                        },
                    },
                    argument.content);
}

Argument takeArgument(Cursor& cursor, FindValue find) { return takeNested(cursor, find, 0); }

}  // namespace pt2opt::text
