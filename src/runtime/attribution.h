#pragma once

#include "headrace/op_def.h"

namespace headrace::runtime {

inline Error attributed(Error error, const Node& node) {
  error.attribute_to(node.op().name, node.name(), node.location());
  return error;
}

// Calls `body`, and names the node in any Error that it throws.
template <class Body>
decltype(auto) on_behalf_of(const Node& node, const Body& body) {
  try {
    return body();
  } catch (Error& error) {
    error.attribute_to(node.op().name, node.name(), node.location());
    throw;
  }
}

}  // namespace headrace::runtime
