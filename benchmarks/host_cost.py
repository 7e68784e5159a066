"""A command's time, and the peak memory of its largest process."""

import os
import subprocess
import sys
import time


def measure(*command, **environment):
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.monotonic() - start:6.2f} s {usage.ru_maxrss / 1024:5.0f} MB"
