add_library(frontend_bench STATIC bench.cpp finite_differences.cpp)
target_link_libraries(frontend_bench PUBLIC fleet::fleet GTest::gmock PRIVATE fleet_internal)
set(folders FLEET_TEST_CACHE="${PROJECT_BINARY_DIR}/kernel-cache"
            FLEET_TEST_REFERENCE="${PROJECT_SOURCE_DIR}/tests/reference")
target_compile_definitions(frontend_bench PRIVATE ${folders})

fleet_test(convolution_test SOURCES convolution_test.cpp LIBRARIES frontend_bench)
fleet_test(frontend_test
  SOURCES block_test.cpp dataset_test.cpp errors_test.cpp fusion_test.cpp gradient_test.cpp
          kernel_test.cpp layers_test.cpp optimizer_test.cpp parallel_test.cpp program_test.cpp
          random_test.cpp sparse_test.cpp strategy_test.cpp transpiler_test.cpp
  LIBRARIES frontend_bench fleet_models)
fleet_test(sequence_layers_test
  SOURCES attention_test.cpp decoding_test.cpp detection_test.cpp scan_test.cpp
  LIBRARIES frontend_bench)
fleet_test(paddle_test SOURCES paddle_test.cpp LIBRARIES fleet::fleet fleet_paddle_files)
target_compile_definitions(paddle_test PRIVATE ${folders})
fleet_test(signals_test SOURCES signals_test.cpp LIBRARIES fleet::fleet)
fleet_test(tdm_test SOURCES tdm_test.cpp LIBRARIES frontend_bench fleet_models)

# Processors with AVX-512 have other products.
foreach(program convolution_test frontend_test sequence_layers_test)
  add_test(NAME Avx2.${program}
           COMMAND ${program} --gtest_brief=1 --gtest_filter=*.EqualsPlainLoops/*:*Products*:Recurrent.*)
  set_tests_properties(Avx2.${program} PROPERTIES ENVIRONMENT FLEET_NO_AVX512=1 TIMEOUT 600)
endforeach()

# The first three again, on the emulated GPU.
if(FLEET_HAS_CUDA)
  foreach(shard RANGE 3)
    foreach(program convolution_test frontend_test sequence_layers_test)
      add_test(NAME EmulatedGpu.${program}.${shard} COMMAND ${program} --gtest_brief=1)
      set(variables FLEET_TEST_DEVICE=GPU LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/standins
                    GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${shard})
      set_tests_properties(EmulatedGpu.${program}.${shard} PROPERTIES
        ENVIRONMENT "${variables}" TIMEOUT 600)
    endforeach()
  endforeach()
endif()
