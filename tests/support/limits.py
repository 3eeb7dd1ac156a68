"""What the tests that limit a process's address space share."""

import re

import pytest
from harness import BUILD, read

unsanitized = pytest.mark.skipif(
    bool(re.search(r"^FLEET_SANITIZE:\w+=.", read(BUILD / "CMakeCache.txt"), re.M)),
    reason="a sanitizer needs more address space than the limit",
)
