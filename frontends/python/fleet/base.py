"""`paddle.base`, which is what Paddle 2.6 calls `fluid`."""

import sys

from fleet import fluid

for _name, _module in list(sys.modules.items()):
    if _name == "fleet.fluid" or _name.startswith("fleet.fluid."):
        sys.modules[__name__ + _name.removeprefix(fluid.__name__)] = _module
