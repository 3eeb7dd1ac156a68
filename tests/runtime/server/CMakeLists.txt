fleet_test(server_test SOURCES server_test.cpp ../distributed/test_job.cpp LIBRARIES fleet_runtime)
