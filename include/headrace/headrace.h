#pragma once

// The whole API for building and running graphs.
#include "headrace/gradients.h"
#include "headrace/ops.h"
#include "headrace/scopes.h"
#include "headrace/session.h"
#include "headrace/train.h"
#include "headrace/variables.h"
