# The numbers that generated code computes. tests/lit checks the IR that each pass leaves.
fleet_test(kernel_test SOURCES convolution_test.cpp fusion_test.cpp kernel_test.cpp
           LIBRARIES test_fixture fleet_models)
test_on_other_devices(kernel_test)
