# For find_package(Fleet). The targets have the names that they have in Fleet's own build.

include(${CMAKE_CURRENT_LIST_DIR}/FleetTargets.cmake)
foreach(part download models)
  if(NOT TARGET fleet::${part})
    add_library(fleet::${part} INTERFACE IMPORTED)
    target_link_libraries(fleet::${part} INTERFACE fleet::fleet)
  endif()
endforeach()
