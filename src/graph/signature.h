#pragma once

#include <string_view>
#include <vector>

#include "headrace/op_def.h"

namespace headrace {

// The name, arguments and attributes that a signature spells. See define_op.
OpDef parse_signature(std::string_view signature);

// "int", "ints", ...: the word for an alternative of Attr.
std::string_view attr_kind_name(std::size_t kind);

// Null if there is none.
const AttrDef* find_attr(const OpDef& op, std::string_view name);

// The definition of each of `count` inputs, with lists expanded. Throws TypeError if the op cannot take that many.
std::vector<const ArgDef*> expand_inputs(const OpDef& op, const Attrs& attrs, std::size_t count);

// Checks inputs and attributes against the op, and fills in the attributes that follow from inputs or have defaults.
void complete_attrs(const OpDef& op, const std::vector<Output>& inputs, Attrs& attrs);

// The outputs, with unknown shapes, of a node with complete attributes.
std::vector<OutputType> declared_outputs(const OpDef& op, const Attrs& attrs);

}  // namespace headrace
