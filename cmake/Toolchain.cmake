# Language level, warnings, and the tools that make a build fast where they are installed.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Training time goes to generated kernels, oneDNN and runtime/cpu, which sets its own level.
# Everything else builds in half the time at -O1. Assertions stay on.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(FLEET_WERROR)
  add_compile_options(-Werror)
endif()

if(FLEET_SANITIZE)
  add_compile_options(-fsanitize=${FLEET_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FLEET_SANITIZE})
endif()

find_program(FLEET_CCACHE ccache)
if(FLEET_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${FLEET_CCACHE})
endif()

find_program(FLEET_MOLD mold)
if(FLEET_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
