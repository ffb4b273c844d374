find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_library(BCC bcc REQUIRED)

add_subdirectory(workloads)

add_library(sanitizer_options OBJECT EXCLUDE_FROM_ALL sanitizer_options.cc)
target_compile_definitions(sanitizer_options PRIVATE REPORTS="${PROJECT_BINARY_DIR}/reports")
if(SPIND_SANITIZE)
  target_link_libraries(spind PRIVATE sanitizer_options)
  target_link_libraries(spinctl PRIVATE sanitizer_options)
endif()

add_library(code_samples SHARED unit/code_samples.c)
set_target_properties(code_samples PROPERTIES LINK_FLAGS -s)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cc)
add_executable(unit_tests ${unit_sources})
add_dependencies(unit_tests code_samples blas_static)
target_link_libraries(unit_tests PRIVATE daemon_serve daemon_reader client_input client_fleet client_compare client_views
                      GTest::gmock_main rapidcheck ${BCC})
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE
  CODE_SAMPLES="$<TARGET_FILE:code_samples>"
  BLAS_STATIC="$<TARGET_FILE:blas_static>"
  SYSTEM_LIBRARIES="/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ${SPIND_UNITY} UNITY_BUILD_BATCH_SIZE 0
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME unit COMMAND unit_tests --gtest_brief=1)
set_tests_properties(unit PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=200")
add_test(NAME end_to_end
         COMMAND /usr/bin/python3 -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/e2e --build ${PROJECT_BINARY_DIR})
