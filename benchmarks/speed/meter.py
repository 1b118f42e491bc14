"""`meter.py OUT COMMAND...` runs a command, and writes its seconds and peak megabytes to OUT.

A process's peak counts that of its parent, so the parent must be as small as this one.
"""

import json
import signal
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    command = subprocess.Popen(sys.argv[2:])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: command.terminate())
    status = command.wait()
    seconds, peak = time.perf_counter() - start, None
    if sys.platform == "linux":
        import resource

        peak = round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
    with open(sys.argv[1], "w") as out:
        json.dump([seconds, peak], out)
    sys.exit(status if status >= 0 else 128 - status)
