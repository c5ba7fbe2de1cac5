headrace_test(train)
