"""The `evaluate` step."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from macs_core import MACS
from macs_core.digests import digest
from macs_core.weights import names

from .. import provenance
from ..data.manifest import Clip, Manifest
from ..engine.devices import launch
from ..settings import IMAGE_ENCODER, METRICS, EvaluateSettings
from . import report
from .drawing import draw_all
from .protocols import PROTOCOLS
from .scores import SEPARATOR_METRICS, PictureScorer, Scores, score_separator

_FEW = 2048  # FID's covariance is singular with fewer pictures than features


@torch.no_grad()
def evaluate(manifest: Manifest, output: Path, settings: EvaluateSettings) -> dict[str, Any] | None:
    """Score a split, and save the report in `output`. Only the main process returns results."""
    accelerator = launch(settings)
    macs = MACS(settings.models, settings.adapter, accelerator.device)
    split = settings.split or manifest.first_of("test", "val")
    wanted = settings.metrics or _usual_metrics(manifest.select(split), macs, settings)
    draws = not set(wanted) <= set(SEPARATOR_METRICS)
    clips = manifest.require(split, pictures=draws)
    sample = set(sorted(clips, key=lambda clip: digest(settings.seed, clip.id))[: settings.limit])
    clips = [clip for clip in clips if clip in sample]

    weights = {"adapter": macs.adapter_path} if draws else {}
    weights["separator"] = macs.base_file(names.SEPARATOR)
    overlap = {kind: provenance.overlap(path, kind, clips) for kind, path in weights.items()}
    notes = [note for kind, found in overlap.items() if (note := _overlap_note(kind, found, clips))]
    scores, main = Scores(), accelerator.is_main_process
    scorer = PictureScorer(wanted if main else (), settings, accelerator.device, scores)
    drawn = []
    if draws:
        drawn = draw_all(clips, manifest.source, output / "pictures", macs, settings, accelerator)
    if not main:
        return None
    scorer.score(clips, drawn)
    score_separator(macs, clips, wanted, settings, scores)

    notes += report.explain(scores.notes)
    if scorer.encoder and settings.image_encoder != IMAGE_ENCODER:
        notes.append(f"The published CLIP-FID, AIS and IIS hold only for {IMAGE_ENCODER}.")
    if scores.values.get("fid") is not None and len(clips) < _FEW:
        notes.append(f"FID grows as a set shrinks. This one has {len(clips)} pictures.")
    results = {
        "source": manifest.source,
        "split": split,
        "clips": len(clips),
        "adapter": names.adapter_name(macs.adapter_path) if draws else None,
        "protocol": settings.protocol,
        "steps": settings.steps or PROTOCOLS[settings.protocol].steps,
        "guidance": settings.guidance,
        "seed": settings.seed,
        "image_encoder": settings.image_encoder,
        "metrics": scores.values,
        "published": report.published(manifest.source),
        "overlap": overlap,
        "notes": notes,
        "errors": scores.errors,
        "pictures": [
            {"clip": clip.id, "file": path.relative_to(output).as_posix()}
            for clip, path in zip(clips, drawn, strict=False)
        ],
    }
    text = report.table({"Measured": scores.values}, manifest.source, notes)
    path = report.save(output, results, text, report.contact_sheet(clips, drawn) if draws else None)
    return results | {"table": text, "results": str(path)}


def _usual_metrics(clips: Sequence[Clip], macs: MACS, settings: EvaluateSettings) -> Sequence[str]:
    """Without pictures or an adapter, only the separator can be scored."""
    has_adapter = settings.adapter or not settings.models or macs.folder.adapter_names()
    return METRICS if has_adapter and any(clip.image for clip in clips) else SEPARATOR_METRICS


def _overlap_note(kind: str, found: dict[str, Any], clips: Sequence[Clip]) -> str | None:
    return {
        "overlaps": f"The {kind} was trained on the videos or recordings of {found['clips']} of "
        f"these {len(clips)} clips, so the scores flatter it.",
        "unknown": f"It is unknown whether the {kind} was trained on these clips.",
    }.get(found["status"])
