"""Writes `storm.ogg`, a synthetic recording of rain, thunder and a bird, for trying things out."""

from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

RATE, SECONDS = 16_000, 8


def storm() -> np.ndarray:
    random = np.random.default_rng(0)
    time = np.arange(RATE * SECONDS) / RATE

    def band(sound: np.ndarray, low: float, high: float) -> np.ndarray:
        sound = signal.sosfilt(signal.butter(2, [low, high], "band", fs=RATE, output="sos"), sound)
        return sound / sound.std()

    drops = random.exponential(size=time.size) * (random.random(time.size) < 0.01)
    rain = band(random.normal(size=time.size), 500, 7000) + band(drops, 1200, 5000)
    since = np.maximum(time - 1.5, 0)
    roll = (1 - np.exp(-25 * since)) * np.exp(-0.8 * since) * (1 + 0.4 * np.sin(9 * since))
    thunder = band(random.normal(size=time.size), 30, 180) * roll
    note = np.clip(time % 0.25 / 0.12, 0, 1)
    bird = np.sin(2 * np.pi * 0.12 * note * (3000 + 500 * note)) * np.sin(np.pi * note) ** 2
    return 0.025 * rain + 0.2 * thunder + 0.12 * bird * ((time > 5.5) & (time < 7))


if __name__ == "__main__":
    soundfile.write(Path(__file__).with_name("storm.ogg"), storm(), RATE)
