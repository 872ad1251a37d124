#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace pt2opt {

template <class Signature>
class FunctionRef;

/// A callback parameter that neither allocates nor owns: it must not outlive the call.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, FunctionRef> &&
             std::is_invocable_r_v<Result, const Callable&, Args...>)
  FunctionRef(const Callable& callable)
      : callable_(static_cast<const void*>(std::addressof(callable))),
        invoke_([](const void* erased, Args... args) -> Result {
          return static_cast<Result>(
              (*static_cast<const Callable*>(erased))(std::forward<Args>(args)...));
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

/// One visitor for std::visit, made of lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace pt2opt
