add_executable(fit_a_line fit_a_line.cpp)
set_target_properties(fit_a_line PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fit_a_line PRIVATE fleet::fleet)
