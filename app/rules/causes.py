"""What failures with the same root have in common, whatever the paths, addresses, sizes and names in them.

A key is a hash of the title. Keys are stored, and notes hang on them, so a change to a rule or a word here needs a
migration. Summaries are free to change, as nothing here reads one.
"""

import hashlib
import re
from dataclasses import dataclass

from canitrace.app.rules.text import one_line
from canitrace.probe.contract import Mismatch, Occasion, Stage, Symptom, SymptomKind, Verdict

_TYPE_IN_FRONT = re.compile(r"^[\w.]*(?:Error|Exception|Unsupported|Error\w+)\b[:(]\s*")
_QUOTED = r"(?:'[^']*'|\"[^\"]*\"|`[^`]*`)"
# A class that a model or a user wrote, as opposed to one of the kinds of value that the tracer works with.
_OWN_CLASS = r"(?!(?:Fake|Functional|Nested)?Tensor\b|NoneType\b|\w*Proxy\b|Sym[A-Z]|\w*Cache\b|\w*Variable\b)"

# Applied in this order. Operators, functions and missing attributes are left alone: they tell two causes apart.
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # What follows these is about the one model.
        (r"(Could not (?:guard on|extract specialized integer from) data-dependent expression).*", r"\1"),
        (r"(Pending unbacked symbols|Constraints violated|Guard failed)\b.*", r"\1"),
        (r"\s*\((?:Triggered internally|Caused by|unhinted|Size-like symbols).*", ""),
        (r"\s(?:from user code|While executing|Original traceback|Developer debug context)\b.*", ""),
        (r"(Tracing failed sanity checks!\W*(?:ERROR: )?[^.!]*).*", r"\1"),
        (r"\boutput \d+ \(.*\) of traced region", "an output of traced region"),
        # Places.
        (r"\bhttps?://\S+", "<url>"),
        (r"(?<![\w>])(?:[A-Za-z]:|~|\.{1,2})?[\\/][\w.@+-]+(?:[\\/][\w.@+-]+)+(?::\d+)*", "<path>"),
        (r"(?:[\w.@+-]+[\\/])*[\w-]+\.(?:py|cpp|cc|cu|h|so|json|onnx|pt2?)\b(?::\d+)*", "<path>"),
        (r"\b0x[0-9a-fA-F.]+", "<address>"),
        (r"\b(?=[a-f]*\d)[0-9a-f]{12,}\b", "<hash>"),
        # Values.
        (r"\b(?:Fake|Functional)?[Tt]ensor\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*(?:\)|.*$)", "<tensor>"),
        (r"\b[LG]\[['\"]\w+['\"]\](?:\.\w+|\[[^\]]*\])*", "<name>"),
        (r"\b[lLG]_{1,2}(?:self|args|kwargs|stack\d*)_\w*|\b[lL]_\w+_(?!\w)", "<name>"),
        (r"\bself(?:\.\w+)+", "<name>"),
        (r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*\.\d+(?:\.\w+)*", "<name>"),
        (r"\b(?:__torch__|transformers\.models|transformers_modules)(?:\.\w+)+", "<class>"),
        (r"<class '(?!torch\.|transformers\.cache_utils\.)\w+(?:\.[\w<>]+)+'>", "<class>"),
        (r"<class '<class>'>", "<class>"),
        (rf"'{_OWN_CLASS}[A-Z]\w*'(?= object)", "'<class>'"),
        (r"\b(?:Model|Module|class) (?!torch\.)[A-Z]\w*[a-z]\w*", "Model <class>"),
        (r"\b[A-Z]\w*(?:Model|Config|Output|Attention|Layer|Block|Embeddings?|Encoder|Decoder|For[A-Z])\w*", "<class>"),
        (r"(?<=<class>)\(\w+=.*|(?<=Proxy)\(\w+\)", ""),
        (r"\b(?!Fake)(\w+Variable)\((?:[^()]|\([^()]*\))*\)", r"\1"),
        (r"\b(hasattr:? \w+Variable) \w+", r"\1 <name>"),
        (
            rf"(?i)\b(argument|parameter|variable|name|input|key|buffer|field|named|node)(s?:?) {_QUOTED}",
            r"\1\2 <name>",
        ),
        (r"\b(undefined value|outputs?|args|kwargs|buffer|grad) [a-z]\w*(?:[._]\w+)+", r"\1 <name>"),
        (r"\b(undefined value) \w+", r"\1 <name>"),
        (r"%[\w.]+", "<name>"),
        (r"\b[su]\d+\b", "<n>"),
        (r"\b([a-z][a-z_]*)_\d+\b", r"\1"),
        (r"\b\d+(?:x\d+)+\b", "<shape>"),
        (r"(?<![\w.])[-+]?\d[\d,]*(?<!,)(?:\.\d+)*(?:e[-+]?\d+)?(?![A-Za-z_]{3})", "<n>"),
        (r"(?:torch\.Size\()?[\[(](?:[\s,*+/-]|<n>)*<n>[\s,]*[\])](?:(?<=\])\)(?=[\s.,]|$))?", "<shape>"),
        (r"\s+", " "),
    )
]
# Here the name is the cause, so it is kept as it is written.
_MISSING = re.compile(r"No module named '[\w.]+'|cannot import name '\w+' from '[\w.]+'")
_SUBJECTS = {
    "output": "an output",
    "outputs": "an output",
    "args": "an argument",
    "kwargs": "an argument",
    "buffer": "a buffer",
    "parameter": "a parameter",
    "grad": "a gradient",
    "attribute": "an attribute",
    "global": "a global or a class",
}
_SHARED = {"an argument": "an argument", "an output": "another output"}
_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|nan|inf)")
_OCCASIONS = {
    Occasion.EXAMPLE: "",
    Occasion.SECOND_CALL: "on a second call, ",
    Occasion.OTHER_VALUES: "on other values, ",
    Occasion.OTHER_INPUTS: "on other inputs, ",
    Occasion.RELOADED: "once saved and loaded, ",
    Occasion.ONE_OUTPUT: "with the loss from one output, ",
    Occasion.EDGE: "on an edge input, ",
    Occasion.STATIC_CACHE: "with a static cache, ",
}
_KINDS = {
    SymptomKind.CONSTANT: "{} is the same on every call, where eager draws new random numbers",
    SymptomKind.RECOMPILES: "torch.compile compiled again for each new size, so the sizes are not symbolic",
    SymptomKind.RECOMPILES_EACH_TOKEN: "torch.compile compiles again for each new token",
    SymptomKind.UNCAPTURED: "nothing was captured: the call ran eagerly",
    SymptomKind.FILLS_THE_GPU: "The GPU's memory is full: {}",
}
_DEATHS = {
    "TimeLimit": "passed the time limit of <n> s",
    "MemoryLimit": "passed the memory limit of <n> MB",
    "ProcessDied": "ended the process that it ran under",
    "ProcessExited": "ended the process with exit code <n>",
}
_STAGES: dict[Stage | None, str] = {
    Stage.LOAD: "The model {} while loading",
    Stage.EAGER: "The model {} while running eagerly",
    Stage.CAPTURE: "The backend {} while capturing",
    Stage.RUN: "The backend {} while running the captured program",
}
# An error's line may have been cut short, at a place that depends on how long the names before it were.
_WORDS_THAT_COUNT = 24


@dataclass(frozen=True)
class Cause:
    key: str
    title: str


def cause_of(verdict: Verdict, backend: str, symptom: Symptom) -> Cause:
    text = _in_words(symptom)
    raised_later = symptom.kind is SymptomKind.RAISES and symptom.occasion is not Occasion.EXAMPLE
    is_error = raised_later or verdict in (Verdict.FAIL, Verdict.BROKEN)
    if is_error and (missing := _MISSING.search(text)):
        identity = title = missing[0]
    elif is_error:
        # One error is the same cause through every backend that meets it, whichever class a release wraps it in.
        title = generalise(text)
        identity = _TYPE_IN_FRONT.sub("", title) or title
    elif symptom.mismatch:
        identity = title = _mismatch_title(verdict, backend, symptom, symptom.mismatch)
    else:
        # With no message to go by, only the backend and the way in which it went wrong are known.
        identity = title = f"{backend}, {verdict}: {generalise(text)}"
    words = re.findall(r"-?[\w<>]+", identity)[:_WORDS_THAT_COUNT]
    return Cause(hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()[:16], title)


def cause_key(verdict: Verdict, backend: str, symptom: Symptom | None) -> str | None:
    """Only a finding has a symptom, and so a cause."""
    return cause_of(verdict, backend, symptom).key if symptom else None


def title_of(key: str, verdict: Verdict, backend: str, symptom: Symptom) -> str:
    """A result keeps the key that it was stored under, which may be one that several missing packages share."""
    cause = cause_of(verdict, backend, symptom)
    return generalise(one_line(symptom.text)) if cause.key != key and symptom.text else cause.title


def generalise(message: str) -> str:
    for pattern, replacement in _RULES:
        message = pattern.sub(replacement, message)
    return message.strip(" .:")


def _in_words(symptom: Symptom) -> str:
    if symptom.kind is SymptomKind.DIES:
        death = _DEATHS.get(symptom.text, f"killed the process with {symptom.text}")
        return one_line(_STAGES.get(symptom.stage, "{}").format(death))
    return one_line(_KINDS.get(symptom.kind, "{}").format(symptom.text))


def _subject(path: str) -> str:
    return _SUBJECTS.get(re.split(r"\W", path, maxsplit=1)[0], "a value")


def _mismatch_title(verdict: Verdict, backend: str, symptom: Symptom, mismatch: Mismatch) -> str:
    subject = _subject(mismatch.path)
    # These are the same fault on whichever call they first show.
    if mismatch.kind == "memory":
        return f"{backend}: an output shares memory with {_SHARED.get(_subject(mismatch.captured), 'state')}"
    if mismatch.kind == "requires_grad":
        return f"{backend}: an output loses requires_grad"
    if mismatch.path.startswith(("attribute ", "global ")):
        return f"{backend}: a side effect on {subject} is lost or doubled"
    is_named = symptom.occasion is Occasion.EDGE and symptom.text
    occasion = f"on {one_line(symptom.text)}, " if is_named else _OCCASIONS[symptom.occasion]
    captured, eager = one_line(mismatch.captured).partition(" at [")[0], one_line(mismatch.eager)
    in_numbers = _NUMBER.fullmatch(captured) and _NUMBER.fullmatch(eager)
    if verdict is Verdict.WRONG and in_numbers:
        # Unrelated bugs all read "other values". Only the same wrong number shows that two cells share one.
        return f"{subject.capitalize()} is silently {float(captured):.4g}, where eager has {float(eager):.4g}"
    if in_numbers or mismatch.kind == "shape":
        what = "has other values than in eager" if in_numbers else "has another shape than in eager"
    else:
        what = generalise(f"is {captured}, where eager has {eager}")
    return f"{backend}: {occasion}{subject} {what}"
