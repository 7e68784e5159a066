"""Starts one of our own modules as a program."""

import os
import subprocess
import sys
from typing import Any


def start_module(name: str, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
    """The child imports from wherever this process does. `options` are those of `Popen`."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        **options,
    )
