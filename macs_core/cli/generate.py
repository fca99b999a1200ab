"""`macs generate`."""

from functools import cache, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..desk import limits
from ..errors import MACSError
from ..files import new_files
from . import desk, film, options, png
from .batch import Result, is_saved, listen, open_models, progress_bar, run
from .drawing import Drawing, drawing_options

if TYPE_CHECKING:
    from ..embeddings import Embeddings


@click.command()
@options.recordings
@options.output
@options.listening
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="The first seed.")
@click.option("--count", type=click.IntRange(1, 10_000), default=1, help="Pictures per input.")
@drawing_options
@click.option("--keep", type=click.IntRange(min=1), help="Use only this many of the sources.")
@desk.mix
@desk.place
@desk.vocabulary
@desk.combining
@film.film_options
def generate(
    inputs: tuple[str, ...],
    output: Path,
    models: Path | None,
    start: float,
    duration: float,
    device: str | None,
    as_json: bool,
    adapter: str | None,
    window: float | None,
    seed: int,
    count: int,
    keep: int | None,
    mixes: tuple[str, ...],
    places: tuple[str, ...],
    vocabulary: str | None,
    others: tuple[str, ...],
    other: str | None,
    amount: float,
    fps: float | None,
    smoothing: float,
    pulse: float,
    drift: float,
    **drawn_with: Any,
) -> None:
    """Draw a picture of each recording or file of embeddings, or with --fps a video."""
    drawing = Drawing(**drawn_with)
    if fps and (others or other or window is not None):
        raise click.UsageError("--fps follows a whole recording: not --window, --with or --blend.")
    if not fps and (pulse or drift or smoothing != limits.USUAL_SMOOTHING):
        raise click.UsageError("--smoothing, --pulse and --drift are for a video. Add --fps.")

    from ..desk.combining import blend, combine
    from ..desk.frames import Frames
    from ..ranking import rank

    macs = open_models(models, adapter, device)
    mixer = desk.Desk(macs, vocabulary, mixes, places)
    mixer.check([*inputs, *others, other or ""])
    pipeline, sampling = cache(partial(drawing.load, macs)), drawing.sampling

    @cache
    def extra(name: str) -> "Embeddings":
        return listen(macs, name, 0.0, 0.0, None)

    def record(name: str) -> dict[str, Any]:
        mixing = mixer.record | {
            "with": [png.public_name(x) for x in others],
            "blend": other and [png.public_name(other), amount],
        }
        heard = {"audio": Path(name).name, "start": start, "duration": duration, "keep": keep}
        return heard | {key: x for key, x in mixing.items() if x} | drawing.record(pipeline())

    def pictures(name: str) -> Result:
        embeddings = listen(macs, name, start, duration, window)
        heard = embeddings.windows[0]
        embeddings = reduce(combine, map(extra, others), embeddings)
        embeddings = blend(embeddings, extra(other), amount) if other else embeddings
        embeddings = rank(mixer(embeddings), keep)
        settings, outputs = record(name) | {"window": heard.start}, []
        for picture_seed in range(seed, seed + count):
            # The file is opened first, so that a folder that cannot be written costs no sampling.
            with new_files(output, Path(name).stem, [f"-{picture_seed}.png"]) as paths:
                paths[0].touch()
                with progress_bar(heard.name, "step") as progress:
                    image = pipeline()(embeddings, seed=picture_seed, progress=progress, **sampling)
                png.save(image, paths[0], settings | {"seed": picture_seed})
            outputs.append(str(paths[0]))
        return {"outputs": outputs, "window": [heard.start, heard.end]}

    def videos(name: str) -> Result:
        if is_saved(name):
            raise MACSError(f"{name}: a video needs the recording itself, for its sound.")
        recording = macs.open(name, start, duration)
        _ = macs.adapter
        with progress_bar(recording.name, "window") as progress:
            line = rank(mixer(macs.timeline(recording, progress=progress)), keep)
        del recording
        job = film.Film(pipeline(), Path(name), start, duration, sampling, [mixer.identity, keep])
        outputs = []
        for video_seed in range(seed, seed + count):
            frames = Frames(line, fps or 0, smoothing, pulse, video_seed, drift)
            outputs.append(str(job.render(frames, output)))
        return {"outputs": outputs, "frames": len(frames)}

    run(inputs, videos if fps else pictures, as_json)
