# The build of tools/fuzz.sh: clang, with coverage for libFuzzer and the sanitizers in all targets.
# Only those without MLIR are meant to be built in it.

option(FLEET_FUZZ "Build the fuzzers, with clang" OFF)

if(FLEET_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "FLEET_FUZZ needs clang; see tools/fuzz.sh")
  endif()
  set(sanitizers -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -gline-tables-only -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})

  # clang's OpenMP comes in a package that conflicts with other LLVMs, so it borrows that of g++.
  # It then ignores the pragmas, and parallel loops run on one thread.
  execute_process(COMMAND g++ -print-file-name=include/omp.h
                  OUTPUT_VARIABLE omp_header OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND g++ -print-file-name=libgomp.so
                  OUTPUT_VARIABLE OpenMP_gomp_LIBRARY OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(COPY ${omp_header} DESTINATION ${PROJECT_BINARY_DIR}/generated)
  set(OpenMP_CXX_FLAGS -fopenmp=libgomp)
  set(OpenMP_CXX_LIB_NAMES gomp)
endif()
