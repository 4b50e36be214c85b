import hashlib
import os
from contextlib import closing

import pytest
import torch
from safetensors.torch import load_file, save_file

from canitrace.probe.contract import LEFT, LeftFile
from canitrace.probe.tensor_files import read_tensors, write_tensors
from canitrace.workers import large_files
from canitrace.workers.probing.holding import Holding
from canitrace.workers.probing.scratch import Scratch

CONTENT = b"the program"
FILE = LeftFile("model.pt2", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())
TENSORS = {
    "turned": torch.arange(6.0).reshape(2, 3).t(),
    "mask": torch.tensor([True, False, True]),
    "half": torch.tensor(1.5, dtype=torch.bfloat16),
    "none": torch.empty(0, 3, dtype=torch.int64),
}


def linked_folder(path, elsewhere):
    path.parent.rmdir()
    path.parent.symlink_to(elsewhere.parent)


@pytest.mark.parametrize(
    ("make", "is_kept"),
    [
        (lambda path, _: path.write_bytes(CONTENT), True),
        (lambda path, _: path.write_bytes(CONTENT.upper()), False),
        (lambda path, _: path.write_bytes(CONTENT * 2), False),
        (lambda path, elsewhere: path.symlink_to(elsewhere), False),
        (lambda path, _: os.mkfifo(path), False),
        (lambda path, _: path.mkdir(), False),
        (lambda path, _: None, False),
        (linked_folder, False),
    ],
)
def test_only_the_very_bytes_that_a_cell_described_are_kept(settings, database, tmp_path, make, is_kept):
    scratch, elsewhere = Scratch(settings.home / "scratch"), tmp_path / FILE.sha256
    elsewhere.write_bytes(CONTENT)
    (scratch.path / LEFT).mkdir()
    make(scratch.path / LEFT / FILE.sha256, elsewhere)
    with closing(Holding(settings.home / "scratch")) as holding:
        holding.take(scratch, [FILE])
        scratch.remove()
        why_not = large_files.keep(database, settings, holding, [FILE], lambda: False)
    assert why_not is None if is_kept else "no longer the file that the cell described" in why_not
    assert elsewhere.read_bytes() == CONTENT


def test_our_safetensors_are_the_packages(tmp_path):
    write_tensors(tmp_path / "ours", TENSORS, {"calls": [1]})
    save_file({name: tensor.contiguous() for name, tensor in TENSORS.items()}, tmp_path / "theirs")
    for tensors in (load_file(tmp_path / "ours"), read_tensors(tmp_path / "theirs")[0]):
        torch.testing.assert_close(tensors, TENSORS, rtol=0, atol=0)
    assert read_tensors(tmp_path / "ours")[1] == {"calls": [1]}
    (tmp_path / "short").write_bytes((tmp_path / "ours").read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut short, inside mask"):
        read_tensors(tmp_path / "short")
