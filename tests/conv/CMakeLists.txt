headrace_test(conv hwy::hwy)
