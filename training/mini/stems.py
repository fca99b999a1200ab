"""A trained separator's stems, each labelled by how much of each sound it holds."""

from collections.abc import Sequence

import torch
from torch import Tensor

from macs_core.mini import SOUNDS
from macs_core.models.separator import Separator

from ..data.manifest import Clip
from ..stage1.excerpts import Excerpts
from .pictures import pick

_HEARD = (1, 2, 2)  # how many sounds a mixture has, in proportion


@torch.no_grad()
def labelled_stems(
    separator: Separator,
    clips: Sequence[Sequence[Clip]],
    excerpts: Excerpts,
    random: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """The stems [M, T] of a random mixture of `clips` by sound, and their shares [M, sounds]."""
    sounds = torch.randperm(len(SOUNDS), generator=random)[: pick(_HEARD, random)]
    parts = torch.stack([excerpts(pick(clips[x], random), random) for x in sounds])
    stems = separator(parts.sum(dim=0)[None])[0]
    # Unrelated sounds are orthogonal, so an inner product is the energy that came from that part.
    energies = (stems @ parts.T).clamp(min=1e-12)
    shares = torch.zeros(len(stems), len(SOUNDS))
    shares[:, sounds] = energies / energies.sum(dim=1, keepdim=True)
    return stems, shares
