fleet_test(cpu_test SOURCES straggler_test.cpp thread_team_test.cpp LIBRARIES fleet_runtime)
