"""Draws a picture of each clip. Its name hashes all that shaped it, so a rerun skips it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from tqdm import tqdm

from macs_core import MACS, MACSPipeline
from macs_core.digests import digest, file_digest
from macs_core.files import replacing

from ..data.manifest import Clip
from ..digests import seed_of
from ..engine.devices import precision_of
from ..settings import EvaluateSettings
from .protocols import PROTOCOLS

_JPEG: dict[str, Any] = {"format": "JPEG", "quality": 95, "subsampling": "4:2:0"}  # as OpenCV does


def draw_all(
    clips: Sequence[Clip],
    source: str,
    folder: Path,
    macs: MACS,
    settings: EvaluateSettings,
    accelerator: Accelerator,
) -> list[Path]:
    """The processes share the work. Each clip has noise of its own."""
    protocol, precision = PROTOCOLS[settings.protocol], precision_of(accelerator)
    steps = settings.steps or protocol.steps
    draw = MACSPipeline(macs, settings.checkpoint, (), precision, settings.checkpoint_config)
    models = digest(*draw.identity, [settings.protocol, source, steps, settings.guidance])
    seeds = [seed_of(settings.seed, clip.id) for clip in clips]
    paths = [
        folder / (digest(models, file_digest(clip.audio), seed) + protocol.suffix)
        for clip, seed in zip(clips, seeds, strict=True)
    ]
    share = range(accelerator.process_index, len(clips), accelerator.num_processes)
    missing = [index for index in share if not paths[index].exists()]
    hidden = None if accelerator.is_main_process else True
    for index in tqdm(missing, "Drawing", unit="picture", disable=hidden):
        embeddings = protocol.hear(macs, macs.read(clips[index].audio), seeds[index], source)
        image = draw(embeddings, seed=seeds[index], steps=steps, guidance=settings.guidance)
        with replacing(paths[index]) as draft:
            image.save(draft, **(_JPEG if protocol.suffix == ".jpg" else {"format": "PNG"}))
    accelerator.wait_for_everyone()
    return paths
