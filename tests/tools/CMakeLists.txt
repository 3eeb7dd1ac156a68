# One process of a job written with the C++ API, for test_api_jobs.py.
add_executable(job-probe job_probe.cpp)
target_link_libraries(job-probe PRIVATE fleet::fleet)
set_target_properties(job-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
