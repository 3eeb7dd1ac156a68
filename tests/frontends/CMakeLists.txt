fleet_test(frontend_test
  SOURCES block_test.cpp dataset_test.cpp errors_test.cpp gradient_test.cpp layers_test.cpp
          optimizer_test.cpp parallel_test.cpp program_test.cpp random_test.cpp sparse_test.cpp
          strategy_test.cpp transpiler_test.cpp
  LIBRARIES test_fixture fleet_models)
fleet_test(sequence_layers_test
  SOURCES attention_test.cpp decoding_test.cpp detection_test.cpp scan_test.cpp
  LIBRARIES test_fixture)
fleet_test(tensor_layers_test SOURCES tensor_layers_test.cpp LIBRARIES test_fixture)
fleet_test(paddle_test SOURCES paddle_test.cpp LIBRARIES test_fixture fleet_paddle_files)
fleet_test(signals_test SOURCES signals_test.cpp LIBRARIES fleet::fleet)
fleet_test(tdm_test SOURCES tdm_test.cpp LIBRARIES test_fixture fleet_models)

test_on_other_devices(frontend_test)
test_on_other_devices(sequence_layers_test)
test_on_other_devices(tensor_layers_test)
