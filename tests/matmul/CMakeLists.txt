headrace_test(matmul hwy::hwy)
