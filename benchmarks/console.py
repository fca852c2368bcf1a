"""The page of `aadkit listen` in real time, with a simulated listener on a sound card without
hardware: open for so many minutes, then frozen for a minute, then closed for one.

Run: python benchmarks/console.py [MINUTES]
"""

import json
import re
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil

import aadkit

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from browser import chromium, watched
from loopback import Card, programs, wait_for

FRAMES = """async () => {
  const times = [];
  while (times.length < 600) times.push(await new Promise(requestAnimationFrame));
  return times;
}"""
FREEZE = "() => { for (const end = Date.now() + 60000; Date.now() < end; ); }"


def calibrate(out: Path) -> None:
    with aadkit.Listening(out, simulate=True, speed=1000) as steps:
        steps.connect()
        for _ in range(3):
            steps.calibrate()
            steps.wait()


def on_the_page(page) -> str:
    tools = page.context.new_cdp_session(page)
    tools.send("HeapProfiler.collectGarbage")
    heap, nodes = tools.send("Runtime.getHeapUsage"), tools.send("Memory.getDOMCounters")["nodes"]
    tools.detach()
    gaps = np.diff(page.evaluate(FRAMES))
    return (
        f"the page has {heap['usedSize'] / 2**20:.1f} MB and {nodes} nodes; frames take "
        f"{np.median(gaps):.0f} ms, and {np.quantile(gaps, 0.99):.0f} at the 99th percentile"
    )


def in_the_program(address: str, process: psutil.Process) -> str:
    with urlopen(address.replace("/?", "/state?")) as response:
        state = json.load(response)
    return (
        f"{process.memory_info().rss / 2**20:.0f} MB, {process.cpu_percent():.0f} % of a core; "
        f"{state['doing']['seconds']:.0f} s decoded; {state['rig']['dropouts']} dropouts so far; "
        f"the callback's 99th percentile is {state['rig']['load']:.0%} of its block"
    )


def main(folder: Path, minutes: float) -> None:
    calibrate(folder / "out")
    with Card() as card, programs(folder, card.environment) as start, chromium() as browser:
        words = ["listen", "--simulate", "--out", folder / "out", "--no-browser"]
        program, log = start(*words, fresh=True)
        address = wait_for(lambda: re.search(r"http://\S+", log.read_text()), 90)[0]
        process, page = psutil.Process(program.pid), watched(browser)
        page.goto(address)
        page.get_by_role("button", name="Connect").click()
        page.get_by_text("The sound goes to").wait_for(timeout=90_000)
        page.get_by_role("link", name="Listen").click()
        page.get_by_role("button", name="Start listening").click()
        began = time.monotonic()
        process.cpu_percent()
        for mark in (minutes / 12, minutes / 2, minutes):
            while time.monotonic() < began + 60 * mark:
                page.wait_for_timeout(20_000)
                page.get_by_role("button", name="Switch talker").click()
            print(f"{mark:.0f} min: {in_the_program(address, process)}; {on_the_page(page)}")
        page.evaluate(FREEZE)
        print(f"Frozen: {in_the_program(address, process)}")
        page.close()
        time.sleep(60)
        print(f"Closed: {in_the_program(address, process)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), float(*sys.argv[1:] or [60]))
