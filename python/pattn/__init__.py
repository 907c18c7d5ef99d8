"""Probabilistic attention: predictions that always lie in a given set."""

from . import nn, sets
from ._library import empty_cache
from .discrepancy import ksd, mmd, mmd_squared, wasserstein_distance
from .fused import (
    fused_attention,
    fused_brier_score,
    fused_cross_entropy,
    fused_energy_score,
    fused_frechet_mean,
    fused_frechet_median,
    fused_medoid,
    fused_mode,
    fused_sample,
    fused_topk,
    fused_wasserstein,
)
from .model import Model, load
from .ops import (
    attention,
    brier_score,
    cross_entropy,
    distance,
    energy_score,
    frechet_mean,
    frechet_median,
    medoid,
    mode,
    nearest,
    p_attention,
    sample,
    topk,
    wasserstein,
)
from .policy import Policy
from .regressor import Regressor
from .transport import Transport

__all__ = [
    "Model",
    "Policy",
    "Regressor",
    "Transport",
    "attention",
    "brier_score",
    "cross_entropy",
    "distance",
    "empty_cache",
    "energy_score",
    "frechet_mean",
    "frechet_median",
    "fused_attention",
    "fused_brier_score",
    "fused_cross_entropy",
    "fused_energy_score",
    "fused_frechet_mean",
    "fused_frechet_median",
    "fused_medoid",
    "fused_mode",
    "fused_sample",
    "fused_topk",
    "fused_wasserstein",
    "ksd",
    "load",
    "medoid",
    "mmd",
    "mmd_squared",
    "mode",
    "nearest",
    "nn",
    "p_attention",
    "sample",
    "sets",
    "topk",
    "wasserstein",
    "wasserstein_distance",
]
