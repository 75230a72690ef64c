"""The most memory that this process has held, as the operating system recorded it."""

import sys
from pathlib import Path


def peak_bytes() -> int:
    # psutil has the peak on Windows only, and sampling would miss a short one.
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the parent's peak.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
