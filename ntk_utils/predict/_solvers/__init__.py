"""Ways to solve (K + ridge·I)·c = y. Each takes a ``System`` and gives an ``Outcome``."""

from ntk_utils.predict._solvers.cholesky import solve_directly
from ntk_utils.predict._solvers.iterative import solve_iteratively
from ntk_utils.predict._solvers.nystrom import solve_approximately
from ntk_utils.predict._solvers.plan import make_plan
from ntk_utils.predict._solvers.system import Options, Outcome, System

SOLVERS = {"cholesky": solve_directly, "cg": solve_iteratively, "nystrom": solve_approximately}


def solve(system: System, options: Options) -> Outcome:
    plan = make_plan(system, options)
    return SOLVERS[plan.solver](system, options, plan)
