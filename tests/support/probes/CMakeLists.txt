# Programs written with the C++ API, which the tests run.
function(probe name)
  add_executable(${name}-probe ${name}_probe.cpp)
  target_link_libraries(${name}-probe PRIVATE ${ARGN})
  set_target_properties(${name}-probe PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

probe(job fleet::fleet)
probe(server fleet::fleet)
probe(application fleet::models)
probe(own_model fleet::models)
probe(model fleet::models)
probe(tokenize fleet_data fleet_internal)
probe(download fleet::download)
