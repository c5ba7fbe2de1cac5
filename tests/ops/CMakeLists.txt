headrace_test(ops hwy::hwy headrace_test_support)
