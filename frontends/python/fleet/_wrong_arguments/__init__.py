"""What Fleet says of a wrong argument: the user's line, its name, what it must be and what it is.

No function needs checks of its own for this. Once a call has failed, its arguments are compared
with the signature of the binding or with the annotations of the function.
"""

from typing import Any

from fleet._wrong_arguments import bindings, calls
from fleet._wrong_arguments.calls import complaint


def install(methods: dict[str, Any]) -> None:
    """Covers the bindings, the modules that have been imported, and a Variable's `methods`."""
    bindings.watch_all()
    calls.explain_all(methods)
