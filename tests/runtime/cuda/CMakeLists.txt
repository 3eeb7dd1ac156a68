fleet_test(schedule_test SOURCES schedule_test.cpp LIBRARIES fleet_runtime)

if(FLEET_HAS_CUDA)
  add_subdirectory(standins)
endif()
