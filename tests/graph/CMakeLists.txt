headrace_test(graph)
