#include <headrace/op_def.h>

#include "soft_threshold.h"

const headrace::OpFamily cuda_kernels([] { register_soft_threshold_on_gpu(shrink_on_cuda); });
