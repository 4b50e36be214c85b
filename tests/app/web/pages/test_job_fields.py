"""The submit form and a sweep's form take the same spellings."""

import pytest
from starlette.datastructures import FormData

from canitrace.app.web.pages.job_form import JobForm
from canitrace.app.web.pages.sweep_form import SweepForm
from tests.support.store import SCRIPT, add_column
from tests.support.web import Web, text_of

ODD_COLUMN = "/opt/torch 2.7, patched/python"
USUAL = {"name": "ours", "cron": "@daily", "kind": "architecture", "backends": "fx", "scenarios": "default"}
BOTH = {"environments": ["2.7", "2.8"]}
TWO = {"models": [{"architecture": "bert"}, {"architecture": "gpt2"}]}
LIBRARIES_MODELS = ("timm:resnet18", "timm:vgg11", "torchvision:alexnet", "torchvision:vgg11")
URL = "https://huggingface.co/org/net"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        *(({"environments": text}, BOTH) for text in ("2.7, 2.8", "2.7 2.8", "2.7;2.8", "2.7\r\n2.8", ["2.7", "2.8"])),
        ({"environments": "2.7", "more_environments": " 2.8,"}, BOTH),
        ({"environments": ODD_COLUMN}, {"environments": [ODD_COLUMN]}),
        ({"fresh": "ticked", "diagnose": "false", "device": "", "timeout": " 5 "}, {"fresh": True, "timeout": 5}),
        *(({"models": text}, TWO) for text in ("arch:bert gpt2", "arch: bert,gpt2,", "ARCH:bert, arch: gpt2")),
        ({"models": "hub:org/net@v1 arch:bert"}, {"models": [{"hub": "org/net@v1"}, {"architecture": "bert"}]}),
        (
            {"more_backends": "export[strict=true, decompose=True], onnx,"},
            {"backends": ["fx", "export[decompose=True,strict=True]", "onnx"]},
        ),
        (
            {"models": "TIMM: resnet18, vgg11 torchvision:alexnet vgg11", "kind": "library"},
            {"models": [{"library": each} for each in LIBRARIES_MODELS]},
        ),
        ({"models": URL}, {"models": [{"hub": URL}]}),
        ({"models": "suite:popular"}, {"models": [{"suite": "popular"}]}),
    ],
)
def test_both_forms_ask_for_the_same_job(typed, expected):
    fields = USUAL | {"environments": "2.8", "models": "arch:vit"} | typed
    fields["architecture"] = fields["library"] = fields["models"]
    sent = FormData(
        [(name, each) for name, some in fields.items() for each in ([some] if isinstance(some, str) else some)]
    )
    job = JobForm.from_sent(sent).request([ODD_COLUMN])
    sweep = SweepForm.from_sent(sent).request([ODD_COLUMN], [], with_webhook=False)
    usual = {"models": [{"architecture": "vit"}], "environments": ["2.8"], "backends": ["fx"], "scenarios": ["default"]}
    assert job.model_dump(exclude_defaults=True) == sweep.job.model_dump(exclude_defaults=True) == usual | expected


def test_both_pages_take_the_last_few_series(settings, database, index):
    add_column(database, "2.7", "2.7.1")
    add_column(database, "2.8", "2.8.0")
    client, typed = Web(settings, database).client("admin"), USUAL | {"kind": "script", "script": SCRIPT}
    assert "2 cells" in text_of(client.post("/submit/estimate", data=typed | {"more_environments": "last:2"}))
    client.post("/submit", data=typed | {"more_environments": "last:2"})
    assert client.get("/api/v1/jobs/1").json()["environments"] == ["2.7", "2.8"]
    client.post("/sweeps/new", data=typed | {"models": "ours", "environments": "last:2"})
    assert client.get("/api/v1/sweeps/1").json()["environments"] == ["last:2"]
