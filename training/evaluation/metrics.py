"""Scores from features. FID and KID are torch-fidelity's."""

import torch.nn.functional as F
from torch import Tensor

_KID_SUBSETS, _KID_SUBSET_SIZE = 100, 1000  # as in clean-fid, which the authors used


def frechet_distance(true: Tensor, drawn: Tensor) -> float:
    """FID of two sets of features [N, D]."""
    from torch_fidelity import KEY_METRIC_FID, metric_fid

    first, second = (metric_fid.fid_features_to_statistics(x.double()) for x in (true, drawn))
    return metric_fid.fid_statistics_to_metric(first, second, verbose=False)[KEY_METRIC_FID]


def kernel_distance(true: Tensor, drawn: Tensor, seed: int = 0) -> float:
    """KID of two sets of features [N, D]."""
    from torch_fidelity import KEY_METRIC_KID_MEAN, metric_kid

    return metric_kid.kid_features_to_metric(
        true.double(),
        drawn.double(),
        kid_subsets=_KID_SUBSETS if len(true) > _KID_SUBSET_SIZE else 1,
        kid_subset_size=min(len(true), _KID_SUBSET_SIZE),
        rng_seed=seed % 2**32,
        verbose=False,
    )[KEY_METRIC_KID_MEAN]


def mean_cosine(first: Tensor, second: Tensor) -> float:
    """AIS or IIS of matching rows [N, D]."""
    return float(F.cosine_similarity(first.double(), second.double(), dim=1).mean())


def mean_z_score(fixed: Tensor, varied: Tensor) -> float:
    """The mean z-score of each matching pair among its `fixed` row's cosines with the others.

    Both are [N, D], and the deviation is the population's. Moments stand in for the N by N
    cosines. It is NaN or infinite if the other cosines do not vary.
    """
    fixed, varied = (F.normalize(x.double(), dim=1) for x in (fixed, varied))
    varied = varied - varied.mean(dim=0)  # so each row's cosines sum to 0
    own, others = (fixed * varied).sum(dim=1), len(fixed) - 1
    squares = (fixed @ (varied.T @ varied) * fixed).sum(dim=1) - own.square()
    mean = -own / others
    variance = squares / others - mean.square()
    return float(((own - mean) / (variance * (variance > 1e-14)).sqrt()).mean())


def label_spread(labels: Tensor, sources: Tensor) -> float:
    """Each label's [L, D] standard deviation of cosines over the sources [M, D], averaged."""
    cosines = F.normalize(labels, dim=1) @ F.normalize(sources, dim=1).T
    return float(cosines.std(dim=1, correction=0).mean())
