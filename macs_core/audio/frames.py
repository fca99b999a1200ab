"""Turns a track's packets into an unbroken run of float frames, whatever the file's faults."""

import itertools
import logging
from collections.abc import Iterator

import av

from ..errors import RecordingError
from . import limits

log = logging.getLogger(__name__)

BLOCK = 2**16  # samples per channel
# Cut-off endings and tags between joined files cost a packet or two. More is real damage.
_BAD_PACKETS, _BAD_SHARE = 3, 0.01
_BAD_TAIL = 2**18  # unreadable bytes that count as a cut-off ending
_JITTER = 0.1  # seconds by which timestamps may stray without meaning a gap
_CLOCK_RESET = 10.0  # in broadcast formats, FFmpeg too takes a longer jump for a new clock


def float_frames(
    container: av.container.InputContainer, track: av.AudioStream, name: str
) -> Iterator[av.AudioFrame]:
    """Interleaved float frames in the first frame's rate and layout, which joined files change."""
    frames = _fill_gaps(_decode(_packets(container, track, name), track, name), container, name)
    target = None
    for (rate, _, _), run in itertools.groupby(
        frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)
    ):
        first = next(run)
        target = target or (first.layout, rate)
        converter = av.AudioResampler("flt", *target, frame_size=BLOCK)
        for frame in itertools.chain([first], run, [None]):
            yield from converter.resample(frame)


def _packets(
    container: av.container.InputContainer, track: av.AudioStream, name: str
) -> Iterator[av.Packet]:
    reached = None
    try:
        for packet in container.demux(track):
            reached = reached if packet.pos is None else packet.pos + packet.size
            yield packet
    except av.error.PatchWelcomeError as error:
        raise RecordingError(
            f"{name}: its format changes part-way in a manner that FFmpeg cannot read."
        ) from error
    except (av.FFmpegError, OSError):
        if reached is None or (container.size or 0) - reached > _BAD_TAIL:
            raise
        log.warning("%s: its end is cut off or damaged, and was left out.", name)


def _decode(
    packets: Iterator[av.Packet], track: av.AudioStream, name: str
) -> Iterator[av.AudioFrame]:
    good = bad = 0
    for packet in packets:
        try:
            frames = track.decode(packet)
        except av.FFmpegError:
            bad += 1
            continue
        for frame in frames:
            limits.check_format(name, frame.sample_rate, frame.layout.nb_channels)
            good += 1
            yield frame
    if bad and (not good or bad > max(_BAD_PACKETS, _BAD_SHARE * good)):
        raise RecordingError(
            f"{name}: damaged or incomplete; {bad} of {good + bad} packets cannot be decoded."
        )
    if bad:
        log.warning("%s: skipped %d of %d packets as undecodable.", name, bad, good + bad)


def _fill_gaps(
    frames: Iterator[av.AudioFrame], container: av.container.InputContainer, name: str
) -> Iterator[av.AudioFrame]:
    """Put silence where a track starts late or pauses, so that times are those a player shows."""
    due = (container.start_time or 0) / av.time_base
    resets = container.format.flags & av.format.Flags.ts_discont.value
    for frame in frames:
        gap = 0.0 if frame.time is None else frame.time - due
        if abs(gap) > _JITTER:
            due += gap
            if gap > 0 and not (resets and gap > _CLOCK_RESET):
                limits.check_duration(name, gap)
                yield from _silence(round(gap * frame.sample_rate), frame)
        due += frame.samples / frame.sample_rate
        yield frame


def _silence(samples: int, like: av.AudioFrame) -> Iterator[av.AudioFrame]:
    for start in range(0, samples, BLOCK):
        frame = av.AudioFrame("flt", like.layout.name, min(BLOCK, samples - start))
        frame.sample_rate = like.sample_rate
        frame.planes[0].update(bytes(frame.planes[0].buffer_size))
        yield frame
