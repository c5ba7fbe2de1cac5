#pragma once

#include "convert.h"

namespace headrace::python {

void bind_graph(nb::module_& module);
void bind_registry(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_tracing(nb::module_& module);
void bind_training(nb::module_& module);
void bind_control_flow(nb::module_& module);
void bind_session(nb::module_& module);
void bind_placement(nb::module_& module);

// Sets Python's error to the class of tf.errors with this error's code. `node` may be null.
void set_op_error(const Error& error, Node* node);

}  // namespace headrace::python
