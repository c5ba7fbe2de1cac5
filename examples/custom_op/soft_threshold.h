#pragma once

#include <headrace/operand.h>

#include "shrink.h"

// An op defined outside the library: each element moves toward zero by `threshold`, and stops there.
headrace::Output soft_threshold(const headrace::Operand& x, double threshold, std::string_view name = {});

// Gives the op a GPU kernel, for float32 alone.
void register_soft_threshold_on_gpu(decltype(&shrink_on_cuda) launch);
