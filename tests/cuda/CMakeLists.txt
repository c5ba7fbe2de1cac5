if(NOT TARGET headrace_cuda)
  return()
endif()

# Never installed, and in a folder that no program searches.
file(GLOB stand_in_sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(cuda_stand_in MODULE ${stand_in_sources})
target_link_libraries(cuda_stand_in PRIVATE headrace_cuda_headers ${CMAKE_DL_LIBS})
target_compile_definitions(cuda_stand_in PRIVATE HOST_COMPILER="${CMAKE_CXX_COMPILER}")
set_target_properties(cuda_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cuda_test ${sources})
target_link_libraries(cuda_test PRIVATE headrace_cuda headrace headrace_cuda_headers GTest::gmock GTest::gtest_main)
add_dependencies(cuda_test cuda_stand_in)

# The suites named OnGpu* need a GPU or the stand-in.
add_test(NAME cuda COMMAND cuda_test --gtest_brief=1 --gtest_filter=-OnGpu*)
add_test(NAME cuda_on_gpu COMMAND cuda_test --gtest_brief=1 --gtest_filter=OnGpu*)
set_tests_properties(cuda_on_gpu PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests")
add_test(NAME cuda_on_stand_in COMMAND cuda_test --gtest_brief=1 --gtest_filter=OnGpu*)
add_test(NAME ops_on_stand_in COMMAND ops_test --gtest_brief=1 --gtest_filter=*RunsOnAGpu*)
set(stand_in LD_PRELOAD=$<TARGET_FILE:cuda_stand_in> XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)
set_tests_properties(cuda_on_stand_in ops_on_stand_in PROPERTIES ENVIRONMENT "${stand_in};HEADRACE_STAND_IN_GPUS=2"
                                                                 FAIL_REGULAR_EXPRESSION SKIPPED)
