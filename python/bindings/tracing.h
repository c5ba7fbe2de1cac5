#pragma once

#include "convert.h"
#include "headrace/session.h"

namespace headrace::python {

// From a tf.RunOptions, or None.
RunOptions run_options_of(nb::handle message);
// Replaces the contents of a tf.RunMetadata.
void write(const RunMetadata& metadata, nb::handle destination);

}  // namespace headrace::python
