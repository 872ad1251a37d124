#include "ir/value.h"

namespace pt2opt {

Use& Use::operator=(const Use& other) {
  if (this != &other) {
    unlink();
    link(other.value_);
    user_ = other.user_;
  }
  return *this;
}

void Use::set(Value& value) {
  unlink();
  link(&value);
}

void Use::link(Value* value) {
  value_ = value;
  if (value == nullptr) return;
  next_ = std::exchange(value->firstUse_, this);
  if (next_ != nullptr) next_->previous_ = this;
}

void Use::unlink() {
  if (value_ == nullptr) return;
  (previous_ != nullptr ? previous_->next_ : value_->firstUse_) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
  value_ = nullptr;
  previous_ = next_ = nullptr;
}

Value::~Value() {
  while (firstUse_ != nullptr) firstUse_->unlink();
}

}  // namespace pt2opt
