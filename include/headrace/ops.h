#pragma once

#include "headrace/array_ops.h"
#include "headrace/math_ops.h"
#include "headrace/nn_ops.h"
#include "headrace/random_ops.h"
