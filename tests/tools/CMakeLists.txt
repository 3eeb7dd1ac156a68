# Processes of jobs written with the C++ API.
foreach(probe job server)
  add_executable(${probe}-probe ${probe}_probe.cpp)
  target_link_libraries(${probe}-probe PRIVATE fleet::fleet)
  set_target_properties(${probe}-probe PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()

add_executable(tokenize-probe tokenize_probe.cpp)
target_link_libraries(tokenize-probe PRIVATE fleet_data fleet_internal)
set_target_properties(tokenize-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_executable(download-probe download_probe.cpp)
target_link_libraries(download-probe PRIVATE fleet::download)
set_target_properties(download-probe PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
