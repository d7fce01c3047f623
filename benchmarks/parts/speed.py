"""dpsql alone, against the baselines and targets of `benchmarks.speed`."""

from dataclasses import asdict

from benchmarks import speed
from benchmarks.parts.inputs import Inputs
from benchmarks.running.journal import Record


def measure(inputs: Inputs) -> list[Record]:
    inputs.folder.mkdir(parents=True, exist_ok=True)
    found = speed.ratios(speed.SIZES[inputs.size.name], inputs.folder, inputs.query_folder)
    return [{**asdict(each), "ratio": each.ratio} for each in found]
