#pragma once

#include <string>
#include <string_view>

#include "headrace/operand.h"
#include "headrace/scopes.h"

namespace headrace {

// For a function that adds several nodes: they go into one graph, under one name.
class OpScope {
 public:
  OpScope(std::string_view name, std::string_view default_name, const Graph& graph);

  // Gives a node the scope's own name. It suits the function's result.
  const std::string& name() const { return name_; }

 private:
  Scope as_default_, name_scope_;
  std::string name_;
};

}  // namespace headrace
