"""Solve by factorising the whole matrix."""

import numpy as np

from ntk_utils._checks import Array
from ntk_utils.predict._direct import Factor, factorize
from ntk_utils.predict._gram import relative_residual
from ntk_utils.predict._solvers.plan import Plan
from ntk_utils.predict._solvers.system import Options, Outcome, System


def solve_directly(system: System, options: Options, plan: Plan) -> Outcome:
    return solve_with_gram(system, options, system.kernel.own_gram(system.x))


def solve_with_gram(system: System, options: Options, gram: Array) -> Outcome:
    """Overwrites ``gram``."""
    return solve_with_factor(system, factorize(system.weigh(gram), system.ridge, options.memory))


def solve_with_factor(system: System, factor: Factor) -> Outcome:
    columns = system.columns
    with np.errstate(over="ignore", invalid="ignore"):
        solution = factor.solve(columns)
        residual = relative_residual(columns - factor.multiply(solution), columns)
        coefficients = system.roots[:, None] * solution
    return Outcome("cholesky", system.ridge, coefficients, residual, factor=factor)
