if(HEADRACE_SANITIZE)
  set(flags -fsanitize=${HEADRACE_SANITIZE})
endif()
add_test(NAME install
         COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
                 -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${flags}
                 -DLIBDIR=${CMAKE_INSTALL_LIBDIR} -DHAS_CUDA=$<TARGET_EXISTS:headrace_cuda>
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/check_install.cmake)
