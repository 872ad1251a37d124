#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor/storage.h"
#include "support/functional.h"

namespace pt2opt {

/// An object in a pickle, as data. A call is a record of what Python would call: nothing runs.
struct Pickled {
  enum class Kind : uint8_t {
    None,
    Bool,
    Integer,
    /// `text` holds its little-endian bytes.
    BigInteger,
    Real,
    String,
    Tuple,
    List,
    Dict,
    /// `text` is "module name".
    Global,
    /// For both, `parts` are the callable and its arguments.
    Call,
    NewObject,
    /// A reference to data outside the pickle. `parts[0]` is its id, and loadPickle() sets its
    /// `storage`.
    Persistent,
  };

  bool is(std::string_view global) const { return kind == Kind::Global && text == global; }
  bool isSequence() const { return kind == Kind::Tuple || kind == Kind::List; }
  /// The arguments, if this is a call of `global`; else null.
  const std::vector<Pickled*>* callOf(std::string_view global) const;

  Kind kind = Kind::None;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  /// The items of a tuple. Calls and persistent objects use it as Kind describes.
  std::vector<Pickled*> parts;
  /// What the pickle appends to it, as to a list, and what it assigns in it, as in a dict. The
  /// latter alternates between keys and values.
  std::vector<Pickled*> appended;
  std::vector<Pickled*> assigned;
  Pickled* state = nullptr;
  StoragePtr storage;

  const std::vector<Pickled*>& items() const { return kind == Kind::Tuple ? parts : appended; }
};

/// Owns the objects of pickles, which may refer to each other in any way.
class PickleHeap {
 public:
  Pickled* make(Pickled object);
  Pickled* string(std::string_view text) {
    return make({.kind = Pickled::Kind::String, .text = std::string(text)});
  }
  Pickled* integer(int64_t number) {
    return make({.kind = Pickled::Kind::Integer, .integer = number});
  }
  Pickled* boolean(bool flag) {
    return make({.kind = Pickled::Kind::Bool, .integer = flag ? 1 : 0});
  }
  Pickled* global(std::string_view name) {
    return make({.kind = Pickled::Kind::Global, .text = std::string(name)});
  }
  Pickled* tuple(std::vector<Pickled*> items) {
    return make({.kind = Pickled::Kind::Tuple, .parts = std::move(items)});
  }
  Pickled* call(std::string_view name, std::vector<Pickled*> arguments) {
    return make(
        {.kind = Pickled::Kind::Call, .parts = {global(name), tuple(std::move(arguments))}});
  }
  std::deque<Pickled>& objects() { return objects_; }

 private:
  std::deque<Pickled> objects_;
};

/// Reads protocols 2 to 5, as far as `torch.save` uses them. `resolve` sees each persistent id.
Pickled& readPickle(std::string_view bytes, PickleHeap& heap, FunctionRef<void(Pickled&)> resolve);

/// Writes protocol 2. `identify` gives the id to write for each persistent object.
std::string writePickle(const Pickled& root, FunctionRef<const Pickled&(const Pickled&)> identify);

}  // namespace pt2opt
