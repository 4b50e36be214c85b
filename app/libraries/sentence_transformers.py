"""A sentence-transformers repository: its transformer, pooling and projections, called on tokenised sentences."""

from canitrace.app.errors import BadInputError
from canitrace.app.libraries.base import Repository
from canitrace.app.libraries.scripts import ENLIVEN, TWIN, fetching, literal, require_safetensors, written
from canitrace.app.libraries.transformers_bases import SHRINK

_PACKAGES = ["sentence-transformers"]
# Those that have no weights, or that the script can draw them for.
_PLAIN_MODULES = {"Transformer", "Pooling", "Dense", "Normalize"}
_CALLS = '''\
class Embedder(torch.nn.Module):
    """The library's own forward writes its results into the dict that it is given, which no saved program can do."""

    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids, {second}):
        return self.encoder({{"input_ids": input_ids, "{second}": {second}}})["sentence_embedding"]


model = Embedder(encoder).float().eval()
SENTENCES = ["A graph is only as good as its guards, and nobody has counted them.", "It depends.", "Trace me first."]


def call(sentences):
    features = (encoder.preprocess if hasattr(encoder, "preprocess") else encoder.tokenize)(sentences)
    return (features["input_ids"], features["{second}"]), {{}}


def inputs():
    return call(SENTENCES[:2])


def other_inputs():
    return call([f"{{sentence}} Is that all?" for sentence in SENTENCES])'''
_WITH_RANDOM_WEIGHTS = """\
with tempfile.TemporaryDirectory() as folder:
    shutil.copytree(settings, folder, ignore=shutil.ignore_patterns("*.safetensors*", "*.bin"), dirs_exist_ok=True)
    config = transformers.AutoConfig.from_pretrained(folder)
    full_width = config.hidden_size
    shrink(config)
    transformers.AutoModel.from_config(config).float().save_pretrained(folder)
    # A dense layer takes one or more poolings of the transformer's output, or what another gives.
    given = None
    for module in json.loads(pathlib.Path(folder, "modules.json").read_text()):
        if module["type"].endswith(".Dense"):
            path = pathlib.Path(folder, module["path"], "config.json")
            fields = json.loads(path.read_text())
            fields["in_features"] = given or fields["in_features"] // full_width * config.hidden_size
            path.write_text(json.dumps(fields))
            given = fields["out_features"]
            layer = torch.nn.Linear(fields["in_features"], given, fields["bias"])
            save_file(layer.state_dict(prefix="linear."), path.with_name("model.safetensors"))
    encoder = SentenceTransformer(folder, device="cpu")"""
_IMPORTS = """\
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer"""
_IMPORTS_FOR_RANDOM_WEIGHTS = """\
import copy, json, math, pathlib, re, shutil, tempfile

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer"""


def hub_script(repository: Repository) -> str | None:
    """With a head, or with code of its own, it is taken as the transformers model that it also is."""
    if "modules.json" not in repository.files or repository.head or "auto_map" in repository.settings("config.json"):
        return None
    if repository.settings("config_sentence_transformers.json").get("model_type") not in (None, "SentenceTransformer"):
        return None
    _check_modules(repository)
    real = repository.real_weights
    is_static = repository.read("modules.json")[0]["type"].endswith(".StaticEmbedding")
    calls = _CALLS.format(second="offsets" if is_static else "attention_mask")
    patterns = ["*.json", "*.txt", "*.model", "*.jinja", *["*.safetensors"] * real]
    finding = f"""\
REPOSITORY, COMMIT = {literal(repository.id)}, {literal(repository.commit)}
FILES = {literal(patterns)}
{"folder" if real else "settings"} = snapshot_download(REPOSITORY, revision=COMMIT, allow_patterns=FILES)"""
    about, hub = f"The sentence-transformers model {repository.id}", [fetching(repository, real)]
    if real:
        require_safetensors(repository, "")
        building = f'{finding}\nencoder = SentenceTransformer(folder, device="cpu")'
        about += ", at full size, with its real weights."
        return written(about, _PACKAGES, _IMPORTS, building, calls, hub=hub)
    blocks = [finding, SHRINK, _WITH_RANDOM_WEIGHTS, calls, TWIN, ENLIVEN, "enliven(*inputs()[0])"]
    return written(
        f"{about}, made small, with random weights.", _PACKAGES, _IMPORTS_FOR_RANDOM_WEIGHTS, *blocks, hub=hub
    )


def _check_modules(repository: Repository) -> None:
    """The library imports whatever a module's type names."""
    listed = repository.read("modules.json")
    if not isinstance(listed, list) or not listed or not all(isinstance(each, dict) for each in listed):
        raise BadInputError(f"The modules.json of {repository.id} is not a list of modules.")
    instead = ", or take its transformer alone with the head `transformers`" * ("config.json" in repository.files)
    folders = {name.rpartition("/")[0] for name in repository.files}
    for module in listed:
        kind, path = str(module.get("type")), module.get("path")
        name = kind.rpartition(".")[2]
        if not kind.startswith("sentence_transformers."):
            raise BadInputError(f"{repository.id} has a module of its own, {kind[:100]!r}. Write a script{instead}.")
        if name in ("Transformer", "Dense") and (not isinstance(path, str) or path not in folders):
            raise BadInputError(f"{repository.id} has no folder {str(path)[:100]!r}, which its modules.json names.")
        if not repository.real_weights and (name not in _PLAIN_MODULES or (name == "Transformer" and path)):
            raise BadInputError(
                f"canitrace cannot draw weights for the {name[:100]} of {repository.id}. Load the real ones{instead}."
            )
