from fleet.static import BuildStrategy, CompiledProgram, ExecutionStrategy
