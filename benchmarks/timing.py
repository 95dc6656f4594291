"""Time a call or a process, and print a row of the table."""

import os
import subprocess
import sys
import time

import numpy as np


def timed(call, *arguments, repeats=1, **options):
    """The result and the median seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call(*arguments, **options)
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def process(*command, cache=None, repeats=1):
    environment = os.environ | ({"PYTENSOR_FLAGS": f"base_compiledir={cache}"} if cache else {})
    return timed(
        subprocess.check_output,
        list(map(str, command)),
        text=True,
        env=environment,
        repeats=repeats,
    )


def shown(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row(job, baseline, ours, theirs, target, check="", unit="s"):
    ratio = theirs / ours if unit == "s" else ours / theirs
    verdict = "" if not target else f"{target}" if ratio >= target else f"{target}, **missed**"
    print(
        f"| {job} | {baseline} | {shown(ours)} {unit} | {shown(theirs)} {unit} | "
        f"{ratio:,.{1 if ratio >= 1 else 2}f} | {verdict} | {check} |",
        flush=True,
    )


def peak_memory(script):
    """Seconds and gigabytes of a new process. ru_maxrss would count this one's memory too."""
    output, seconds = process(
        sys.executable, "-c", f"{script}\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return seconds, int(output.split()[-1]) / 1e6
