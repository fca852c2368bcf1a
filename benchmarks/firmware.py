"""The cost of the C runtime: on an emulated Cortex-M33, and on this machine against the stream.

Run: python benchmarks/firmware.py

It needs a C compiler, and from Debian: gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm.
QEMU counts instructions, which are not a board's cycles. It ends with an error if a limit is
missed, or if `aadkit export` prints less than was measured.
"""

import logging
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import signal
from timing import best_times

import aadkit

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
import c_runtime

BOARD = Path(__file__).with_name("cortex_m33")
CPU = "-mcpu=cortex-m33 -mfpu=fpv5-sp-d16 -mthumb -mfloat-abi=hard"
LINKING = "-nostartfiles --specs=nano.specs -Wl,--gc-sections"
QEMU = (
    "qemu-system-arm -M mps2-an505 -display none -monitor none -serial none -nic none "
    "-semihosting-config enable=on,target=native -icount shift=3,align=off,sleep=off"
)
SOUND_RATE, BLOCK_SECONDS, SYSTICK_RATE, SECONDS = 16000, 0.01, 20e6, 60
# Each is the EEG's channels and rate, the hop, and any conversations. The limits are the first's.
CASES = [(8, 250, 0.25, []), (8, 250, 1.0, []), (8, 250, 0.25, ["1+3"]), (64, 500, 0.25, [])]
CALIBRATIONS = [
    {"trials": 6},
    {"trials": 6, "switch_every": 0},
    {"trials": 10, "switch_every": 10},
    {"trials": 6, "strength": 0},
    {"trials": 2, "duration": 20},
]
LIMITS = {"million instructions a second": 25, "RAM, kB": 96, "flash, kB": 64}


def listener(folder: Path, channels: int, rate: float, hop: float, conversations: list) -> tuple:
    """A decoder of five simulated trials, and a sixth trial with its sound at 16 kHz."""
    size = {"channels": channels, "rate": rate, "duration": SECONDS, "conversations": conversations}
    *trials, last = aadkit.load(aadkit.simulate(folder, subjects=1, **size))
    sounds = tuple(signal.resample(stream, SECONDS * SOUND_RATE) for stream in last.streams)
    trial = replace(last, stream_sources=sounds, stream_rate=SOUND_RATE)
    return aadkit.Decoder(hop=hop).fit(trials), c_runtime.in_float32(trial)


def tool(folder: Path, command: str, *more: object) -> str:
    words = [*command.split(), *map(str, more)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=600)
    if done.returncode:
        sys.exit(f"{words[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def emulate(folder: Path, trial: aadkit.Trial) -> dict[str, list[int]]:
    """Build firmware from an export as its README says, run it, and return the words it prints."""
    flags = f"{CPU} -O2 -ffunction-sections -fdata-sections"
    tools = ["CC=arm-none-eabi-gcc", "AR=arm-none-eabi-ar"]
    c_runtime.make(folder, "libaad.a", *tools, f"CFLAGS={flags} {c_runtime.WARNINGS}")
    sources = ["-T", BOARD / "link.ld", BOARD / "main.c", "libaad.a", "-lm"]
    tool(folder, f"arm-none-eabi-gcc {flags} {LINKING} -Iinclude -I. -o firmware.elf", *sources)
    block = round(BLOCK_SECONDS * SOUND_RATE)
    counts = [SECONDS * SOUND_RATE // block, block, len(trial.eeg), BLOCK_SECONDS * SYSTICK_RATE]
    parts = [np.array(counts, "<u4"), trial.eeg, np.hstack(trial.streams)]
    (folder / "input.bin").write_bytes(b"".join(part.tobytes() for part in parts))
    loader = "loader,file=input.bin,addr=0x80000000,force-raw=on"
    printed = defaultdict(list)
    for line in tool(folder, f"{QEMU} -kernel firmware.elf -device {loader}").splitlines():
        if not line.startswith("qemu-system-arm: warning"):
            name, word = line.split()
            printed[name].append(int(word, 16))
    return printed


def on_the_board(decoder: aadkit.Decoder, trial: aadkit.Trial, folder: Path) -> dict[str, float]:
    cost = aadkit.export_c(decoder, folder, stream_rate=SOUND_RATE)
    printed = emulate(folder, trial)
    found = np.array(printed.pop("p_1"), "<u4").view("<f4")
    words = {name: word for name, (word,) in printed.items()}
    millions = words["calibration_instructions"] / words["calibration_ticks"] / 1e6  # in a tick
    text, data, zeros = map(int, tool(folder, "arm-none-eabi-size firmware.elf").split()[6:9])
    flash, ram = text + data, data + zeros + words["stack_bytes"]
    if "__aeabi_d" in tool(folder, "arm-none-eabi-nm firmware.elf"):
        sys.exit("The firmware computes in double precision.")
    if flash > cost.flash_bytes or ram > cost.ram_bytes or words["state_bytes"] != cost.state_bytes:
        sys.exit(f"It takes {flash} bytes of flash and {ram} of RAM, and export said:\n{cost}")
    busy = words["push_ticks"] + words["decide_ticks"]
    return {
        "million instructions a second": millions * busy / SECONDS,
        "of those in the interrupt": millions * words["push_ticks"] / SECONDS,
        "longest interrupt": millions * words["longest_push"],
        "longest decision": millions * words["longest_decision"],
        "million operations, as printed": cost.operations / 1e6,
        "RAM, kB": ram / 1000,
        "of that stack": words["stack_bytes"] / 1000,
        "flash, kB": flash / 1000,
        "of that code": (flash - cost.table_bytes) / 1000,
        "largest difference": np.abs(found - decoder.decode(trial).probabilities[:, 0]).max(),
    }


def on_the_host(decoder: aadkit.Decoder, trial: aadkit.Trial, folder: Path) -> dict[str, float]:
    """Processor time on one core. The program's includes reading its files and printing."""
    c_runtime.make(folder)
    paths, spent = c_runtime.write_raw(trial, folder), []

    def program() -> None:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        c_runtime.run(folder / "aad_decode", *paths)
        spent.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    def stream(seconds: float) -> None:
        engine, count = decoder.stream(stream_rate=SOUND_RATE), round(SECONDS / seconds)
        chunks = (np.array_split(samples, count) for samples in (trial.eeg, *trial.streams))
        for eeg, *talkers in zip(*chunks, strict=True):
            engine.push(eeg, talkers)

    best = best_times(5, c=program, short=lambda: stream(0.02), hops=lambda: stream(decoder.hop))
    return {
        "host, times real time": SECONDS / min(spent),
        "against stream() in 20 ms": best["short"] / min(spent),
        "against stream() in hops": best["hops"] / min(spent),
    }


def show_ram_among_listeners() -> None:
    for design in CALIBRATIONS:
        with tempfile.TemporaryDirectory() as name:
            study = aadkit.load(aadkit.simulate(name, subjects=4, channels=8, rate=250, **design))
            fits = [aadkit.Decoder(hop=0.25).fit(study.select([own])) for own in study.subjects]
            costs = [aadkit.export_c(fit, Path(name) / "c", stream_rate=SOUND_RATE) for fit in fits]
        print(f"RAM in kB, calibrated on {design}:", [round(c.ram_bytes / 1000) for c in costs])


if __name__ == "__main__":
    logging.getLogger("aadkit").setLevel(logging.ERROR)
    results = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            given = (*listener(Path(name) / "study", *case), Path(name) / "export")
            results.append(on_the_board(*given) | on_the_host(*given))
        print("{} channels at {} Hz, a hop of {} s, conversations {}:".format(*case))
        print(
            "".join(f"  {what}: {value:.4g}\n" for what, value in results[-1].items()), flush=True
        )
    show_ram_among_listeners()
    if missed := [what for what, limit in LIMITS.items() if results[0][what] > limit]:
        sys.exit(f"Over the limit: {'; '.join(missed)}")
