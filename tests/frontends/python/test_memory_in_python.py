"""A table that outgrows the memory raises an error that names it."""

import re
import sys

from harness import run
from limits import unsanitized

SCRIPT = """
import resource
import numpy as np
import fleet
from fleet import static

ids = static.data("ids", [-1, 1], "int64")
rows = static.nn.sparse_embedding(ids, [10**9, 1024], param_attr=fleet.ParamAttr(name="items"))
fleet.optimizer.SGD(0.1).minimize(fleet.mean(rows))
executor = static.Executor(fleet.CPUPlace(1))
executor.run(static.default_startup_program())
for step in range(1000):
    executor.run(feed={"ids": np.arange(500).reshape(-1, 1) + 500 * step})
    if step == 0:
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2**26, size + 2**26))
"""


@unsanitized
def test_a_table_that_does_not_fit():
    message = run(sys.executable, "-c", SCRIPT).stderr
    assert re.search(r"Error: .*table 'items', whose \d+ rows take \d+ MiB: out of memory", message)
