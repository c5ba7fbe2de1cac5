headrace_test(compiler)
