"""Peak memory of a large kernel, and the time that importing takes."""

import compileall
import subprocess
import sys

from run import ROOT

ROWS = 20_000
_KERNEL = """
import numpy as np, ntk_utils as ntk
from benchmarks.peak import peak_bytes
x = np.random.default_rng(0).standard_normal(({rows}, 64))
result = ntk.mlp({depth}, b_std=0.1).ntk({arguments}, progress=False)
print(result.nbytes, peak_bytes())
"""
_IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def _numbers(program: str) -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    return [float(word) for word in output.split()]


def memory() -> bool:
    """The whole process may hold 1.15 times the result, plus 200 MB."""
    print("| Kernel | Result | Peak of the process | Goal | Met |\n|---|---|---|---|---|")
    all_met = True
    # What grows with depth grows with n and not n², so a few columns show it at depth 1,000.
    for depth, columns in ((3, ROWS), (12, ROWS), (1000, 16)):
        arguments = "x" if columns == ROWS else f"x, x[:{columns}]"
        size, peak = _numbers(_KERNEL.format(rows=ROWS, depth=depth, arguments=arguments))
        goal = 1.15 * size + 200e6
        cells = " | ".join(f"{value / 1e6:,.0f} MB" for value in (size, peak, goal))
        verdict = "yes" if peak <= goal else "**no**"
        print(f"| {ROWS:,} × {columns:,}, depth {depth:,} | {cells} | {verdict} |", flush=True)
        all_met = all_met and peak <= goal
    return all_met


def import_time() -> bool:
    """At most 1.3 times that of what it builds on; the best of alternating fresh processes."""
    compileall.compile_dir(ROOT / "ntk_utils", quiet=1)  # as pip has done for the others
    modules = ("numpy, scipy.linalg, scipy.special", "ntk_utils")
    rounds = [[_numbers(_IMPORT.format(names))[0] for names in modules] for _ in range(15)]
    base, ours = (min(times) for times in zip(*rounds, strict=True))
    met = ours <= 1.3 * base
    print(
        "| Import of NumPy and SciPy | of ntk_utils | Ratio | Goal | Met |\n|---|---|---|---|---|"
    )
    print(
        f"| {base:.3f} s | {ours:.3f} s | {ours / base:.2f} | 1.3 | {'yes' if met else '**no**'} |"
    )
    return met
