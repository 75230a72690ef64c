"""Predictions made on paper, ready to set against measurements.

There are four subjects:

- **Spectra and learning curves** on the circle, the sphere and the hypercube, in the modules
  ``harmonics`` and ``learning_curves``.
- **Random matrices**: ``marchenko_pastur``, ``quadratic_scaling``, ``tensor_covariance`` and
  ``kolmogorov``.
- **Depth**: ``criticality`` and ``propagation``.
- **The Bayesian network**: ``posterior`` states the problem, ``adaptive`` and ``variational``
  predict, and ``samplers`` and ``chains`` measure.
"""

from ntk_utils.theory.adaptive import KernelSolution, kernel_theory
from ntk_utils.theory.chains import Chain, effective_sample_size
from ntk_utils.theory.criticality import (
    CriticalConstants,
    FixedPoint,
    correlation_map,
    critical_constants,
    critical_line,
    fixed_point,
    variance_map,
)
from ntk_utils.theory.harmonics import (
    Spectrum,
    circle_spectrum,
    hypercube_spectrum,
    sphere_spectrum,
)
from ntk_utils.theory.kolmogorov import kolmogorov_distance
from ntk_utils.theory.learning_curves import learning_curve
from ntk_utils.theory.marchenko_pastur import MarchenkoPastur
from ntk_utils.theory.posterior import NetworkPosterior
from ntk_utils.theory.propagation import Trace, propagate
from ntk_utils.theory.quadratic_scaling import (
    DerivativeCoefficients,
    derivative_coefficients,
    ntk_spectrum,
)
from ntk_utils.theory.samplers import gibbs_sample, hmc_sample
from ntk_utils.theory.variational import VariationalSolution, variational_gaussian

__all__ = [
    "Chain",
    "CriticalConstants",
    "DerivativeCoefficients",
    "FixedPoint",
    "KernelSolution",
    "MarchenkoPastur",
    "NetworkPosterior",
    "Spectrum",
    "Trace",
    "VariationalSolution",
    "circle_spectrum",
    "correlation_map",
    "critical_constants",
    "critical_line",
    "derivative_coefficients",
    "effective_sample_size",
    "fixed_point",
    "gibbs_sample",
    "hmc_sample",
    "hypercube_spectrum",
    "kernel_theory",
    "kolmogorov_distance",
    "learning_curve",
    "ntk_spectrum",
    "propagate",
    "sphere_spectrum",
    "variance_map",
    "variational_gaussian",
]
