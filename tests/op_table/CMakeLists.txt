# A program of its own, so that the registry holds no other test's ops.
headrace_test(op_table)
target_compile_definitions(op_table_test PRIVATE OP_TABLE_PATH="${PROJECT_SOURCE_DIR}/docs/ops.md")
