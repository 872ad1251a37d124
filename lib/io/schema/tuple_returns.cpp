#include "io/schema/tuple_returns.h"

#include "ir/mutation.h"
#include "ir/ops/higher_order.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr const char* kReturnsOne = R"("is_hop_single_tensor_return":)";

}  // namespace

bool isOneValue(const std::vector<Return>& returns) {
  return returns.size() == 1 && returns[0].form == Return::Form::Single;
}

bool givesTuple(const Node& call) {
  return !isOneValue(call.returns()) ||
         contains(call.passthrough(), kReturnsOne + std::string("false"));
}

void setTupleFlags(MutableNode call, const Origin& origin) {
  const std::string single = R"("is_single_tensor_return":true)";
  const std::string tuple = R"("is_single_tensor_return":false)";
  bool isSingle = contains(call.node().passthrough(), kReturnsOne + std::string("true"));
  if (const std::optional<HigherOrderCall> known = HigherOrderCall::of(call.node())) {
    std::vector<Return> flat;
    for (const Return& returned : call.node().returns()) {
      const bool isList = returned.form == Return::Form::List;
      flat.insert(flat.end(), isList ? returned.count : 1, isList ? Return() : returned);
    }
    call.regroupResults(std::move(flat));
    isSingle =
        isOneValue(call.node().returns()) && contains(known->bodies.back()->passthrough(), single);
    for (Graph* body : known->bodies) {
      // The condition of a loop never comes in a tuple.
      const bool isCondition =
          known->kind == HigherOrderCall::Kind::WhileLoop && body == known->bodies.front();
      mutate(*body).passthrough = isSingle || isCondition
                                      ? replaceAll(body->passthrough(), tuple, single)
                                      : replaceAll(body->passthrough(), single, tuple);
    }
  }
  const bool needsToSay =
      call.node().op().starts_with("higher_order.") && isOneValue(call.node().returns());
  const char* answer = !needsToSay ? "null" : isSingle ? "true" : "false";
  call.passthrough = origin.predatesPyTorch27() ? "" : kReturnsOne + std::string(answer);
}

}  // namespace pt2opt
