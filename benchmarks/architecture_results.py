"""What the benchmarks of architectures share: names, options, and a file of results that a later run goes on from."""

import argparse
import hashlib
import json
import sys
from pathlib import Path

from canitrace.probe.contract import ModelKind, ModelSource, Scenario
from canitrace.probe.contract.backends import BACKENDS

HELD_OUT_SEED = 20261230


def popular():
    lines = (Path(__file__).parents[1] / "app/services/suites/popular.txt").read_text().splitlines()
    return [name for line in lines if (name := line.partition("#")[0].strip())]


def source_of(name):
    architecture, _, head = name.partition(":")
    return ModelSource(ModelKind.ARCHITECTURE, architecture=architecture, head=head or None)


def shuffled(names):
    """In a fixed order, so that a run which is cut short has a fair sample."""
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())


def is_held_out(name):
    """A third of the types, which no workaround is written for or tried on before it is measured."""
    return int.from_bytes(hashlib.sha256(f"{HELD_OUT_SEED} {name}".encode()).digest()) % 3 == 0


def parser_for_cells(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="run these, even if they have a result")
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the environment to measure")
    parser.add_argument("--results", type=Path, help="a file of JSON lines, for one environment and scenario")
    parser.add_argument("--backend", choices=BACKENDS, action="append", help="by default, export and dynamo")
    parser.add_argument("--scenario", type=Scenario, default=Scenario.DEFAULT)
    return parser


def append(path, result):
    with path.open("a") as file:
        print(json.dumps(result), file=file)


def read(path):
    """The latest result under each name."""
    results = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return {result["name"]: result for result in results}


def report_coverage(results, target, opening=""):
    """Prints the share that ran and the errors of the rest. Gives those that ran."""
    built = [result for result in results if "error" not in result]
    print(f"{opening}{len(built)} of {len(results)} build and run, {len(built) / len(results):.1%} (target {target})")
    for result in results:
        if "error" in result:
            print(f"  {result['name']}: {result['error']}")
    return built
