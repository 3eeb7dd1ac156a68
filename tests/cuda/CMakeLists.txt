if(FLEET_HAS_CUDA)
  add_subdirectory(standins)
endif()
