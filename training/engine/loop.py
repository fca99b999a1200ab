"""The training loop of both stages."""

import logging
import math
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from macs_core.errors import MACSError
from macs_core.files import writing_to

from ..settings import LoopSettings, recipe
from .feed import Batch, Feed
from .run import Run, Trainee, bring
from .stage import Stage

log = logging.getLogger(__name__)

_LEAST_SCALE = 2.0**-14  # thirty halvings: gradients that overflow even here always will


def rate_share(step: int, steps: int, warmup: float) -> float:
    """A linear rise, then half a cosine. No step, counted from 0, has a rate of zero."""
    rising = int(steps * warmup)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


class Loop:
    def __init__(self, stage: Stage, settings: LoopSettings, accelerator: Accelerator) -> None:
        if settings.batch_size < accelerator.num_processes:
            raise MACSError("--batch-size counts all processes, and must give each at least one.")
        self.stage, self.settings, self.accelerator = stage, settings, accelerator
        self.feed = Feed(
            stage.examples, settings, accelerator.process_index, accelerator.num_processes
        )
        stage.model.to(accelerator.device).train()
        self.weights = [weight for weight in stage.model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(
            self.weights, settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        self.trainee = Trainee(stage.model, optimizer, accelerator.scaler)
        self.model, self.optimizer = accelerator.prepare(stage.model, optimizer)

    def step(self, step: int, batches: Sequence[Batch]) -> dict[str, float]:
        """One update from this process's micro-batches. Returns the global batch's mean losses.

        If "loss" or "gradient" is not finite, no update was made.
        """
        accelerator, settings = self.accelerator, self.settings
        rate = settings.lr * rate_share(step, len(self.feed), settings.warmup)
        self.optimizer.param_groups[0]["lr"] = rate
        sums: Counter[str] = Counter()
        for batch in batches:
            share = len(batch["seed"]) * accelerator.num_processes / settings.batch_size
            torch.manual_seed(int(batch["seed"][0]))
            moved = {k: x if k == "seed" else x.to(accelerator.device) for k, x in batch.items()}
            with (
                nullcontext() if batch is batches[-1] else accelerator.no_sync(self.model),
                self.stage.losses(self.model, moved, step // self.feed.steps_per_epoch) as losses,
            ):
                accelerator.backward(losses["loss"] * share)
            sums.update({name: x.detach().float() * share for name, x in losses.items()})
        means = {name: float(accelerator.reduce(x, "mean")) for name, x in sums.items()}
        if not accelerator.scaler:  # which expects overflows, and skips their steps
            gradients = [weight.grad for weight in self.weights if weight.grad is not None]
            means["gradient"] = float(torch.nn.utils.get_total_norm(gradients))
        if all(map(math.isfinite, means.values())):
            if self.stage.gradient_limit:
                accelerator.clip_grad_value_(self.weights, self.stage.gradient_limit)
            elif self.stage.norm_limit:
                accelerator.clip_grad_norm_(self.weights, self.stage.norm_limit)
            self.optimizer.step()
            self._average_statistics()
        if accelerator.scaler:
            means["loss_scale"] = accelerator.scaler.get_scale()
            last = step == len(self.feed) - 1
            if means["loss_scale"] < _LEAST_SCALE or (last and not self._has_stepped()):
                means["gradient"] = math.inf
        self.optimizer.zero_grad()
        return means | {"lr": rate}

    def _has_stepped(self) -> bool:
        return any(moments["step"] > 0 for moments in self.optimizer.state.values())

    def _average_statistics(self) -> None:
        """Each process's batch norms have seen only its own examples."""
        buffers = [x for x in self.stage.model.buffers() if x.is_floating_point()]
        if buffers and self.accelerator.num_processes > 1:
            mean = self.accelerator.reduce(torch.cat([x.flatten() for x in buffers]), "mean")
            for buffer, part in zip(buffers, mean.split([x.numel() for x in buffers]), strict=True):
                buffer.copy_(part.view_as(buffer))

    def train(self, weights: Path, kind: str, companions: Mapping[str, Path]) -> dict[str, Any]:
        """Train or resume, and save `weights` in a folder with their `companions`."""
        stage, main = self.stage, self.accelerator.is_main_process
        run = Run(weights, kind, recipe(self.settings) | stage.inputs)
        result: dict[str, Any] = {"weights": str(weights), "logs": str(run.folder)}
        with ExitStack() as stack:
            finished = run.is_finished(self.settings.accept_changes)
            if main:
                stack.enter_context(run.owned())
                bring(companions, weights.parent)
            if finished:
                log.info("%s is already trained with these settings.", weights)
                return result
            stage.begin()
            first = run.restore(self.trainee, stage.provenance)
            if first >= len(self.feed) and run.changes():
                raise MACSError(f"{run.checkpoint} has done {first} steps. Raise --epochs.")
            if first:
                log.info("Resuming after step %d of %d.", first, len(self.feed))
            stack.enter_context(writing_to(run.folder))
            writer = SummaryWriter(run.folder, purge_step=first and first + 1) if main else None
            stack.enter_context(writer or nullcontext())
            result["validation"] = self._run_steps(run, first, writer)
            if main:
                record = stage.provenance | {"settings": run.identity}
                replace(stage.export(), training=record).save(weights)
        self.accelerator.wait_for_everyone()
        return result

    def _run_steps(
        self, run: Run, first: int, writer: SummaryWriter | None
    ) -> list[dict[str, float]]:
        """Only the main process has a `writer`. Returns the validation scores."""
        settings, steps = self.settings, len(self.feed)
        reviews = self._review(writer, 0) if first == 0 else []
        loader = DataLoader(
            self.feed, batch_size=None, sampler=range(first, steps), num_workers=self._workers()
        )
        saved = time.monotonic()
        hidden = None if writer else True
        with tqdm(desc="Training", total=steps, initial=first, unit="step", disable=hidden) as bar:
            for done, batches in enumerate(loader, first + 1):
                means = self.step(done - 1, batches)
                if not all(map(math.isfinite, means.values())):
                    what = "a gradient" if math.isfinite(means["loss"]) else "the loss"
                    raise run.diverged(what, done)
                if not writer:
                    continue
                for name, value in means.items():
                    writer.add_scalar(f"train/{name}", value, done)
                bar.set_postfix(loss=f"{means['loss']:.3f}", refresh=False)
                bar.update()
                if done == steps or time.monotonic() - saved >= settings.save_seconds:
                    writer.flush()
                    run.save(self.trainee, done, self.stage.provenance)
                    saved = time.monotonic()
                    if bar.disable:  # as in a cluster's log
                        log.info("Saved step %d of %d, with loss %.3f.", done, steps, means["loss"])
                period = settings.review_epochs * self.feed.steps_per_epoch
                if period and (done == steps or done % period == 0):
                    reviews += self._review(writer, done)
        return reviews

    def _review(self, writer: SummaryWriter | None, step: int) -> list[dict[str, float]]:
        if not (writer and self.settings.review_epochs):
            return []
        self.stage.model.eval()
        with torch.no_grad():
            scores = self.stage.review(writer, step)
        self.stage.model.train()
        for name, value in scores.items():
            writer.add_scalar(f"validation/{name}", value, step)
            log.info("Step %d: validation %s is %.2f.", step, name, value)
        return [{"step": step, **scores}] if scores else []

    def _workers(self) -> int:
        if self.settings.workers is not None:
            return self.settings.workers
        return 0 if self.accelerator.device.type == "cpu" else min((os.cpu_count() or 1) // 2, 8)
