find_package(GTest REQUIRED)

# Tests spend their time in the library, so their own code is left unoptimized, which halves the build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

# Makes the program `<folder>_test` from a folder's sources. Further arguments are libraries to link.
function(headrace_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE headrace headrace_internal GTest::gmock GTest::gtest_main ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  # Some tests ask for more memory than there is.
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT
                       "ASAN_OPTIONS=allocator_may_return_null=1;TSAN_OPTIONS=allocator_may_return_null=1")
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file IN LISTS folders)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
