"""Predictions from kernels: ridge regression and gradient flow."""

from ntk_utils.predict.comparison import kernel_alignment, kernel_drift
from ntk_utils.predict.features import TangentFeatures
from ntk_utils.predict.flow import Flow, gradient_flow
from ntk_utils.predict.path import RidgePath, ridge_path
from ntk_utils.predict.protocols import Kernel, TangentModel
from ntk_utils.predict.ridge import ConvergenceWarning, KernelRidge

__all__ = [
    "ConvergenceWarning",
    "Flow",
    "Kernel",
    "KernelRidge",
    "RidgePath",
    "TangentFeatures",
    "TangentModel",
    "gradient_flow",
    "kernel_alignment",
    "kernel_drift",
    "ridge_path",
]
