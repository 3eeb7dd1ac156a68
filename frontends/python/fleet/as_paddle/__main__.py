"""usage: python -m fleet.as_paddle (SCRIPT.py | -m MODULE | -c CODE | COMMAND) [ARGUMENT ...]

Runs it with Fleet in the place of `paddle` and `fleetx`."""

import os
import signal
import sys

from fleet.as_paddle import install


def main(command: list[str]) -> None:
    if command[:1] in ([], ["-h"], ["--help"]):
        print(__doc__, file=sys.stdout if command else sys.stderr)
        sys.exit(0 if command else 2)
    install()
    if command[0].endswith(".py") or command[0].startswith("-"):
        own = sys.orig_argv[1 : -len(command)]
        flags = own[: own.index("-m")] if "-m" in own else []
        command = [sys.executable, *flags, *command]
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"fleet.as_paddle: cannot run '{command[0]}': {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
