# Processes of jobs written with the C++ API.
foreach(probe job server)
  add_executable(${probe}-probe ${probe}_probe.cpp)
  target_link_libraries(${probe}-probe PRIVATE fleet::fleet)
  set_target_properties(${probe}-probe PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
