fleet_library(fleet
  SOURCES block.cpp checkpoints.cpp dataset_pass.cpp executor.cpp file_dataset.cpp fleet.cpp
          graph.cpp inference_model.cpp member.cpp optimizer.cpp program.cpp saving.cpp strategy.cpp
          transpiler.cpp
          layers/ctc.cpp layers/detection.cpp layers/recurrent.cpp layers/search.cpp
          layers/initializer.cpp layers/layer.cpp layers/loss.cpp layers/math.cpp
          layers/network.cpp layers/sparse.cpp layers/tensor.cpp
  PUBLIC fleet_base fleet_data fleet_roles
  PRIVATE fleet_passes fleet_runtime)
target_include_directories(fleet PUBLIC include)
# So the layers, which use the dialect's names unqualified, have a batch of their own.
set_target_properties(fleet PROPERTIES UNITY_BUILD_BATCH_SIZE 13)
target_compile_features(fleet PUBLIC cxx_std_20)
add_library(fleet::fleet ALIAS fleet)
