"""The steps of a check, from what the caller names to its report. The command and the Python API both take them."""

import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from canitrace.api.options import Options
from canitrace.api.report import Report
from canitrace.app.errors import BadInputError, unknown
from canitrace.app.services.gate import Gate, GateFiles
from canitrace.app.services.jobs.requests import JobRequest
from canitrace.app.services.models.arguments import FORMS, ModelOptions, model_requests, script_request
from canitrace.app.services.projects import here
from canitrace.app.services.projects.defaults import Choices, settle
from canitrace.app.services.validation import parse
from canitrace.app.settings import Settings, load_settings
from canitrace.client import saving
from canitrace.client.checks import run_check
from canitrace.client.progress import Progress, Tell
from canitrace.probe.contract.options import split

# A larger model is read in place, by a probe that is started for it alone.
_MOST_STORED_BYTES = 8_000_000
_FOR_LIVE_MODELS = ("other_inputs", "dynamic_shapes")
_FOR_NAMED_MODELS = ("max_calls", "inputs", "head", "real_weights", "remote_code")


def run(
    model: Any, args: Any, kwargs: Mapping[str, Any] | None, options: Options, tell: Tell, usual_env: str
) -> Report:
    """`usual_env` is for a local job that names no environment."""
    for key in options.keys() - Options.__annotations__.keys():
        raise unknown("keyword", key, Options.__annotations__)
    settings = load_settings()
    if callable(model):
        _refuse({key: options.get(key) for key in _FOR_NAMED_MODELS}, "does not apply to a live model")
        return _run_live(model, args, kwargs, options, settings, tell)
    given = {"args": args, "kwargs": kwargs, **{key: options.get(key) for key in _FOR_LIVE_MODELS}}
    _refuse(given, "goes only with a live module or function")
    return _run_named(_texts(model, "model"), options, settings, tell, usual_env)


def tell_of_delays() -> Tell:
    """Says nothing of a job that simply runs, and once what holds one up, such as a download of torch."""
    said: set[str] = set()

    def tell(news: Progress | str) -> None:
        line = news if isinstance(news, str) else news.delay
        # A download's line changes all the time.
        if line and (subject := line.partition(":")[0]) not in said:
            said.add(subject)
            print(f"canitrace: {line}", file=sys.stderr)

    return tell


def _run_named(models: list[str], options: Options, settings: Settings, tell: Tell, usual_env: str) -> Report:
    server, updates = options.get("server"), options.get("update_baseline", False)
    named = Choices(models, _texts(options.get("envs"), "envs"), *_ways(options), _path(options.get("baseline")))
    chosen = settle(named, Path.cwd(), server=server, updates=updates)
    files = GateFiles(chosen.baseline, updates, *_reports(options), chosen.environment_names)
    requests = model_requests(chosen.models, _model_options(options, files), settings)
    environments = chosen.environments or ["latest" if server else usual_env]
    # The project's backends and scenarios are for its models, and a saved program can take none of them.
    ways = named if all(each.program for each in requests) else chosen
    request = _job(
        options, models=requests, environments=environments, backends=ways.backends, scenarios=ways.scenarios
    )
    gate = Gate(files, backends_named=bool(request.backends))
    return Report(run_check(settings, request, gate, server, tell, _path(options.get("save"))), gate, settings, server)


def _run_live(model: Any, args: Any, kwargs: Any, options: Options, settings: Settings, tell: Tell) -> Report:
    # Imported here, so that the command does not wait for cloudpickle.
    from canitrace.api import live

    server, (backends, scenarios) = options.get("server"), _ways(options)
    environments = here.resolve(_texts(options.get("envs"), "envs"), Path.cwd(), server)
    environments = environments or [live.like_this_environment() if server else sys.executable]
    files = GateFiles(_path(options.get("baseline")), options.get("update_baseline", False), *_reports(options))
    folder = tempfile.TemporaryDirectory(prefix="canitrace-")
    others, shapes = options.get("other_inputs"), options.get("dynamic_shapes")
    script = live.script_for(model, args, kwargs, others, shapes, Path(folder.name))
    needed = ["cloudpickle>=3", *([] if environments == [sys.executable] else live.requirements_for(script.libraries))]
    is_small = sum(path.stat().st_size for path in script.files.values()) <= _MOST_STORED_BYTES
    # What is included may be of any size.
    packs = is_small and not options.get("includes")
    described = replace(_model_options(options, files, needed), packs_large_files=packs)
    sent = script_request(script.name, script.text, script.files, described, settings)
    options = {**options, "device": options.get("device") or ("cuda" if script.on_cuda else "cpu")}
    request = _job(options, models=[sent], environments=environments, backends=backends, scenarios=scenarios)
    gate = Gate(files, backends_named=bool(request.backends))
    checked = run_check(settings, request, gate, server, tell, _path(options.get("save")))
    return Report(checked, gate, settings, server, script.files, folder)


def _job(options: Options, **chosen: Any) -> JobRequest:
    plain = {key: options.get(key) for key in ("device", "timeout", "fresh", "diagnose", "measure")}
    chosen["keep"] = options.get("save") is not None
    return parse(JobRequest, **chosen, **{key: value for key, value in plain.items() if value is not None})


def _model_options(options: Options, files: GateFiles, needed: list[str] | None = None) -> ModelOptions:
    saved_before = saving.written_before(folder) if (folder := _path(options.get("save"))) else []
    return ModelOptions(
        name=options.get("name"),
        head=options.get("head"),
        real_weights=options.get("real_weights", False),
        remote_code=options.get("remote_code", False),
        requirements=[*(needed or ()), *_texts(options.get("requirements"), "requirements")],
        includes=[Path(each) for each in _texts(options.get("includes"), "includes")],
        max_calls=options.get("max_calls"),
        inputs=_path(options.get("inputs")),
        outputs=[path for path in (files.baseline, files.junit, files.summary, *saved_before) if path],
    )


def _ways(options: Options) -> tuple[list[str], list[str]]:
    backends, scenarios = (_texts(options.get(key), key) for key in ("backends", "scenarios"))
    return [word for each in backends for word in split(each)], [word for each in scenarios for word in split(each)]


def _reports(options: Options) -> tuple[Path | None, Path | None]:
    return _path(options.get("junit")), _path(options.get("summary"))


def _path(given: str | os.PathLike[str] | None) -> Path | None:
    return None if given is None else Path(given)


def _texts(given: Any, keyword: str) -> list[str]:
    """One stands for a list of one."""
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    for item in (each for each in items if not isinstance(each, str | os.PathLike)):
        wanted = f"a module, a function or {FORMS}" if keyword == "model" else 'text, as in "2.8" or "export"'
        raise BadInputError(f"`{keyword}` takes {wanted}, not a {type(item).__name__}.")
    return [os.fspath(item) for item in items]


def _refuse(given: Mapping[str, Any], why: str) -> None:
    for key in (key for key, value in given.items() if value is not None and value is not False):
        raise BadInputError(f"`{key}` {why}.")
