"""The `crossval` step."""

import logging
import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

from accelerate.utils import release_memory

from .data.manifest import FOLDS, Manifest
from .evaluation import report
from .evaluation.evaluate import evaluate
from .settings import AdapterSettings, EvaluateSettings
from .stage2.train import train_adapter

log = logging.getLogger(__name__)


def cross_validate(
    manifest: Manifest, output: Path, training: AdapterSettings, scoring: EvaluateSettings
) -> dict[str, Any] | None:
    """Score each fold with an adapter trained on the others. A rerun repeats only the scoring."""
    names = [f"fold-{number}" for number in range(1, FOLDS + 1)]
    for name in names:
        manifest.require(name, pictures=True)
    folds = {}
    for name in names:
        log.info("== %s", name)
        train_adapter(manifest, output, replace(training, split=f"not-{name}", name=name))
        release_memory()
        held_out = replace(scoring, split=name, models=output, adapter=name)
        if results := evaluate(manifest, output / name, held_out):
            folds[name] = results
        release_memory()
    if not folds:  # not the main process
        return None

    rows = {name: results["metrics"] for name, results in folds.items()}
    columns = {key: [row[key] for row in rows.values()] for key in rows[names[0]]}
    mean, deviation = (
        {key: None if None in values else summary(values) for key, values in columns.items()}
        for summary in (statistics.fmean, statistics.stdev)
    )
    notes, errors = (
        list(dict.fromkeys(line for results in folds.values() for line in results[part]))
        for part in ("notes", "errors")
    )
    summary = {
        "source": manifest.source,
        "protocol": scoring.protocol,
        "metrics": mean,
        "deviation": deviation,
        "folds": rows,
        "published": report.published(manifest.source),
        "notes": notes,
        "errors": errors,
    }
    text = report.table(rows | {"Mean": mean, "Deviation": deviation}, manifest.source, notes)
    return summary | {"table": text, "results": str(report.save(output, summary, text, None))}
