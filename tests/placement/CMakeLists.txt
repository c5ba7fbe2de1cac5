headrace_test(placement)
