#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace pt2opt {

/// An optional list of FQNs whose copies share it: each of 10,000 prefix sums has much the same.
class SharedNames {
 public:
  using List = std::vector<std::string>;

  // NOLINTBEGIN(*-explicit-*, readability-identifier-naming): it stands in for a std::optional.
  SharedNames(std::nullopt_t /*none*/ = std::nullopt) {}
  SharedNames(List list) : list_(std::make_shared<const List>(std::move(list))) {}
  SharedNames(const std::optional<List>& list) : SharedNames(list ? *list : SharedNames()) {}
  explicit SharedNames(std::shared_ptr<const List> list) : list_(std::move(list)) {}

  operator std::optional<List>() const { return list_ ? std::optional(*list_) : std::nullopt; }
  explicit operator bool() const { return has_value(); }
  bool has_value() const { return list_ != nullptr; }
  const List& value() const { return list_ ? *list_ : throw std::bad_optional_access(); }
  List value_or(List fallback) const { return list_ ? *list_ : std::move(fallback); }
  // NOLINTEND(*-explicit-*, readability-identifier-naming)
  const List& operator*() const { return *list_; }
  const List* operator->() const { return list_.get(); }
  void reset() { list_.reset(); }

  const std::shared_ptr<const List>& shared() const { return list_; }

 private:
  std::shared_ptr<const List> list_;
};

}  // namespace pt2opt
