headrace_test(cpu_kernels hwy::hwy)
