# Language level, warnings, and the tools that make a build fast where they are installed.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # For LLVM's folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Training time goes to generated kernels, oneDNN and runtime/cpu, which sets its own level.
# Everything else builds in half the time at -O1. Assertions stay on.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()

# A target's files are compiled and linted in batches, which read and instantiate their headers once.
# So a name that is private to a file must not clash with one in another file of its target.
option(CMAKE_UNITY_BUILD "Compile in batches; OFF makes one edit cheaper and a whole build slower" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 14)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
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
  set(CMAKE_CXX_COMPILER_LAUNCHER ${FLEET_CCACHE})
endif()

find_program(FLEET_MOLD mold)
if(FLEET_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
