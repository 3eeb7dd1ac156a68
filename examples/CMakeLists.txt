set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(example fit_a_line own_ring)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE fleet::fleet)
endforeach()
add_executable(tdm tdm.cpp)
target_link_libraries(tdm PRIVATE fleet::models)
add_executable(resnet50 resnet50.cpp)
target_link_libraries(resnet50 PRIVATE fleet::models fleet::download)

# One pass, as a plugin for fleet-opt and as part of a program. Both hosts supply the dialect.
add_library(sign_gradients_pass OBJECT meta_optimizer/sign_gradients.cpp)
target_link_libraries(sign_gradients_pass PRIVATE fleet::pass_headers)
add_library(sign_gradients MODULE $<TARGET_OBJECTS:sign_gradients_pass>)
add_executable(train_with_signs meta_optimizer/train.cpp)
target_link_libraries(train_with_signs PRIVATE sign_gradients_pass fleet::fleet)
