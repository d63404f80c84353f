"""The wheel's `kiln` command, which is the program beside the plug-in."""

import os
import signal
import sys

from ggml_kiln import PLUGIN


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PLUGIN.with_name("kiln"), ["kiln", *sys.argv[1:]])


if __name__ == "__main__":
    main()
