headrace_test(core)
