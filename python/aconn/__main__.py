"""The `aconn` tool."""

import signal
import sys

from . import _native


def main() -> int:
    # The tool handles Ctrl-C and its log by itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.set_log_handler(None)
    return _native.run_tool(["aconn", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
