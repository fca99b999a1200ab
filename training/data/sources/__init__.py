"""Each kind of data set, as a function from its media and annotations to a `Listing`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..entries import Listing
from . import audioset, folder, fsd50k, landscape, llp, table


@dataclass(frozen=True)
class Source:
    list_entries: Callable[[Path, Path], Listing]
    cuts: bool = False  # whether long files are cut into clips
    drops_poor_pictures: bool = False


SOURCES = {
    "folder": Source(folder.list_entries, cuts=True),
    "csv": Source(table.list_entries, cuts=True),
    "fsd50k": Source(fsd50k.list_entries),
    "llp": Source(llp.list_entries),
    "audioset": Source(audioset.list_entries, drops_poor_pictures=True),
    "landscape": Source(landscape.list_entries),
}
