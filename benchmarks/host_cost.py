"""A command's time and peak memory."""

import os
import subprocess
import sys
import time


def measure(*command):
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.monotonic() - start:6.2f} s {usage.ru_maxrss / 1024:5.0f} MB"
