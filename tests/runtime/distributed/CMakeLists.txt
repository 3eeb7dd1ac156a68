find_package(OpenSSL REQUIRED COMPONENTS Crypto)

fleet_test(distributed_test
  SOURCES access_test.cpp admission_test.cpp cluster_test.cpp connection_test.cpp failure_test.cpp
          group_test.cpp role_maker_test.cpp share_test.cpp stream_connector_test.cpp
          test_job.cpp test_proxy.cpp transport_test.cpp
  LIBRARIES fleet_distributed fleet_wire OpenSSL::Crypto)

# One process of a job, for the tests and measurements that need real processes.
add_executable(cluster-probe cluster_probe.cpp)
target_link_libraries(cluster-probe PRIVATE fleet_internal fleet_distributed)
set_target_properties(cluster-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
