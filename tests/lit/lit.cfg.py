"""Tests of the dialect and the passes. Run them with `build/venv/bin/lit -sv build/tests/lit`."""

import os
from pathlib import Path

import lit.formats

if not hasattr(config, "fleet_build_dir"):
    lit_config.fatal("give lit the tests' path in the build folder, such as build/tests/lit/ir")

build = Path(config.fleet_build_dir)

config.name = "Fleet"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "tests" / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, config.environment["PATH"]]
)
config.substitutions += [
    # Checks the text that a pass printed, once it has been parsed and verified again.
    ("%reparse", "fleet-opt -split-input-file"),
    ("%{inputs}", str(Path(__file__).parent / "Inputs")),
    ("%{source}", config.fleet_source_dir),
    ("%{generated}", str(build / "generated")),
]
