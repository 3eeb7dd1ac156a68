# Fails if a folder includes from one that it may not depend on. Run as a script, with ROOT set.

function(forbid pattern)
  list(TRANSFORM ARGN PREPEND ${ROOT}/)
  file(GLOB_RECURSE files ${ARGN})
  foreach(file ${files})
    file(STRINGS ${file} lines REGEX "^#include [<\"](${pattern})")
    foreach(line ${lines})
      message(SEND_ERROR "${file} may not have ${line}; see docs/architecture.md")
    endforeach()
  endforeach()
endfunction()

set(above_passes "frontends/|models/|tools/")
set(internal "ir/|passes/|runtime/|${above_passes}|mlir/|llvm/|google/|grpc|oneapi/|cuda")

forbid("passes/|runtime/|fleet/|${above_passes}" ir/*.h ir/*.cpp)
forbid("runtime/(checkpoint|executor|distributed|data)/|${above_passes}" passes/*.h passes/*.cpp)
forbid("mlir/|ir/|passes/|${above_passes}" runtime/*.h runtime/*.cpp)
forbid("models/|tools/" frontends/*.h frontends/*.cpp)
forbid("${internal}" runtime/include/*.h frontends/include/*.h models/*.h models/*.cpp)
