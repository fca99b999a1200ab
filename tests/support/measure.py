"""Time and peak memory of other processes."""

import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil


@dataclass
class Usage:
    seconds: float = 0.0
    peak_bytes: int = 0  # resident, mapped files included


@contextmanager
def watching(pid):
    usage, done, began = Usage(), threading.Event(), time.perf_counter()

    def watch():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while not done.wait(0.02):
                usage.peak_bytes = max(usage.peak_bytes, process.memory_info().rss)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - began
        done.set()
        thread.join()


def run_measured(command):
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as process,
        watching(process.pid) as u,
    ):
        assert process.wait() == 0, command
    return u
