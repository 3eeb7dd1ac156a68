add_subdirectory(probes)

add_library(test_fixture STATIC finite_differences.cpp fixture.cpp)
target_link_libraries(test_fixture PUBLIC fleet::fleet GTest::gmock PRIVATE fleet_internal)
target_compile_definitions(test_fixture
  PUBLIC FLEET_TEST_CACHE="${PROJECT_BINARY_DIR}/kernel-cache"
         FLEET_TEST_REFERENCE="${PROJECT_SOURCE_DIR}/tests/reference")

# Runs a program of tests again: its products as on a processor without AVX-512, and all of it on
# the emulated GPU.
function(test_on_other_devices program)
  add_test(NAME Avx2.${program}
           COMMAND ${program} --gtest_brief=1 --gtest_filter=*.EqualsPlainLoops/*:*Products*:Recurrent.*)
  set_tests_properties(Avx2.${program} PROPERTIES ENVIRONMENT FLEET_NO_AVX512=1 TIMEOUT 600)
  if(NOT FLEET_HAS_CUDA)
    return()
  endif()
  foreach(shard RANGE 3)
    add_test(NAME EmulatedGpu.${program}.${shard} COMMAND ${program} --gtest_brief=1)
    set(variables FLEET_TEST_DEVICE=GPU LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standins
                  GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${shard})
    set_tests_properties(EmulatedGpu.${program}.${shard} PROPERTIES
      ENVIRONMENT "${variables}" TIMEOUT 600)
  endforeach()
endfunction()
