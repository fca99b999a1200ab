"""The mixing desk's options, and what they do to a recording's embeddings."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import MACSError
from .batch import is_saved
from .options import Number, together
from .png import public_name

if TYPE_CHECKING:
    from torch import Tensor

    from ..embeddings import Embeddings, Term
    from ..listener import MACS

_SIDE = 96  # of a named region's mask, which is stretched to the picture
_REGIONS = {  # top, bottom, left and right, in quarters
    "left": (0, 4, 0, 2),
    "right": (0, 4, 2, 4),
    "top": (0, 2, 0, 4),
    "bottom": (2, 4, 0, 4),
    "centre": (1, 3, 1, 3),
    "center": (1, 3, 1, 3),
}

vocabulary = click.option(
    "--vocabulary",
    help="What sources may be called: everyday, music or a file.  "
    "[default: the models folder's, or everyday]",
)
mix = click.option(
    "--mix",
    "mixes",
    multiple=True,
    help='Weights, by rank or name: "less traffic, more 1, mute rain, solo dog, wind=0.3".',
)
place = click.option(
    "--place",
    "places",
    metavar="SOURCE=WHERE",
    multiple=True,
    help="Hold a source to left, right, top, bottom, centre, or the white of an image file.",
)
_FILE = click.Path(exists=True, dir_okay=False)
combining = together(
    click.option(
        "--with",
        "others",
        type=_FILE,
        multiple=True,
        help="A recording whose sources join each input's.",
    ),
    click.option("--blend", "other", type=_FILE, help="A recording to blend each input with."),
    click.option("--amount", type=Number(0, 1), default=0.5, help="Of --blend; 1 is all of it."),
)


@dataclass(frozen=True)
class Desk:
    macs: "MACS"
    vocabulary: str | None = None
    mixes: Sequence[str] = ()
    places: Sequence[str] = ()

    def check(self, inputs: Sequence[str] = ()) -> None:
        """Refuse bad options before any model loads. Saved `inputs` may have words of their own."""
        from ..desk.mixing import matching

        try:
            names, terms = self.names, self.terms
            if self.vocabulary or not any(map(is_saved, inputs)):
                for name in names:
                    matching(terms, name)
        except (MACSError, OSError) as error:
            raise click.UsageError(str(error)) from error

    @cached_property
    def names(self) -> list[str]:
        """By which the options call sources."""
        from ..desk.mixing import instructions, names_in

        called = [x for _, x in instructions(",".join(self.mixes))] + [x for x, _ in self.masks]
        return names_in(",".join(called))

    @cached_property
    def terms(self) -> "tuple[Term, ...]":
        return self.macs.vocabulary(self.vocabulary)

    @cached_property
    def masks(self) -> "list[tuple[str, Tensor]]":
        masks = []
        for text in self.places:
            which, _, where = map(str.strip, text.partition("="))
            if not (which and where):
                raise MACSError(f"--place takes SOURCE=WHERE, such as dog=left, not {text!r}.")
            masks.append((which, _mask(where)))
        return masks

    @property
    def identity(self) -> list[object]:
        """All that decides what it does, for a hash."""
        from ..digests import tensor_digest

        masks = [(x, mask.shape, tensor_digest([mask])) for x, mask in self.masks]
        return [self.mixes, masks, [astuple(term) for term in self.terms]]

    @property
    def record(self) -> dict[str, object]:
        """For a picture to carry."""
        return {
            "mix": self.mixes,
            "place": ["=".join(map(public_name, x.split("=", 1))) for x in self.places],
            "vocabulary": self.vocabulary and public_name(self.vocabulary),
        }

    def __call__(self, embeddings: "Embeddings") -> "Embeddings":
        """Placed, then weighted. Sources are named only if an option calls one by name."""
        from ..desk import mixing

        if self.names:
            saved = None if self.vocabulary else embeddings.vocabulary
            embeddings = self.macs.name(embeddings, saved or self.terms)
        for which, mask in self.masks:
            embeddings = mixing.mix(embeddings, which, mask=mask)
        return mixing.instruct(embeddings, ",".join(self.mixes))


def _mask(where: str) -> "Tensor":
    """[H, W], of a named region or a file."""
    import torch

    from ..pictures import read_mask

    if where.lower() in _REGIONS:
        top, bottom, left, right = (x * _SIDE // 4 for x in _REGIONS[where.lower()])
        mask = torch.zeros(_SIDE, _SIDE)
        mask[top:bottom, left:right] = 1
        return mask
    if not Path(where).is_file():
        raise MACSError(f"{where} is no file, and not left, right, top, bottom or centre.")
    return torch.from_numpy(read_mask(Path(where)))
