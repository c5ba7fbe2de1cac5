headrace_test(ops hwy::hwy)
