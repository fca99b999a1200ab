"""Videos and pictures whose right answers are known."""

from fractions import Fraction

import av
import numpy as np
import soundfile
from PIL import Image

from .sounds import noise, tone


def write_video(path, greys, sound=None, size=(160, 128), rotation=0, aspect=None):
    """Second i is a plain `greys[i]`, with a white top left corner unless it is black."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sound = noise(len(greys), seed=sum(greys)) if sound is None else sound
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 5, {"g": "12", "sc_threshold": "0"})
        video.codec_context.width, video.codec_context.height = size
        if aspect:
            video.codec_context.sample_aspect_ratio = Fraction(aspect)
        if rotation:
            video.set_display_rotation(rotation)
        audio = container.add_stream("aac", 16_000, layout="mono") if len(sound) else None
        for grey in np.repeat(greys, 5):
            pixels = np.full((size[1], size[0], 3), grey, np.uint8)
            pixels[:16, :16] = 255 if grey else 0
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(video.encode(None))
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[None].numpy(), "fltp", "mono")
            frame.sample_rate, frame.pts = 16_000, 0
            container.mux([*audio.encode(frame), *audio.encode(None)])
    return path


def grey_of(path):
    image = Image.open(path).convert("L")
    return image.getpixel((image.width // 2, image.height // 2))


def write_sound(path, hertz=440, seconds=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, (tone(hertz, seconds) + noise(seconds, 0.02, hertz)).numpy(), 16_000)
    return path


def write_picture(path, seed=0, size=(80, 60)):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(4, 4, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize(size).save(path)
    return path
