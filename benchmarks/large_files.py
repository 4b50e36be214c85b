"""Peak memory for a project with a 400 MB checkpoint, and for a 1 GB program that is saved, here and on a server.

Name `checkpoint` or `saved` to run only that part.

The checkpoint's script reads it whole and checks its SHA-256. The cell's own memory is left out.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from tests.support.processes import ADMIN_TOKEN, CANITRACE, serving, variables
from tests.support.projects import FORM, write
from tests.support.services import Postgres
from tools.fetch_test_programs import put_on_path

MEGABYTES = 400
GIGABYTE = """
import torch
model = torch.nn.Embedding.from_pretrained(torch.rand(1000, 1000).repeat(250, 1))
def inputs():
    return (torch.tensor([0, 7, 249_999]),), {}
"""


def make_project(root: Path) -> None:
    digest = hashlib.sha256()
    with (write(root, {"pyproject.toml": "", ".gitignore": "*.pt"}) / "best.pt").open("wb") as file:
        for part in (os.urandom(1_000_000) for _ in range(MEGABYTES)):
            digest.update(part)
            file.write(part)
    check = f"assert hashlib.file_digest(open('best.pt', 'rb'), 'sha256').hexdigest() == {digest.hexdigest()!r}"
    write(root, {"checks/net.py": f"import hashlib, torch\n{check}\nmodel = torch.nn.ReLU(){FORM}"})


def peak_mb(pid: int) -> float:
    """Of that process alone, without the probes that it starts."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1000
    return 0


def check(root: Path, home: Path, *flags: str, model: Sequence[str] = ("checks/net.py", "--backend", "fx")) -> float:
    command = [CANITRACE, "check", *model, "--env", sys.executable, *flags]
    environment, peak = variables(home, token=ADMIN_TOKEN, slots=1, cold=1), 0.0
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, peak_mb(process.pid))
            time.sleep(0.02)
        assert process.returncode == 0, process.communicate()[0]
    return peak


def stored_mb(home: Path) -> float:
    return sum(path.stat().st_size for path in home.rglob("*") if path.is_file()) / 1e6


def save_and_load(root: Path, home: Path, folder: str, *flags: str) -> str:
    saving = check(root, home, "--save", folder, *flags, model=["big.py", "--backend", "jit_trace"])
    (program,) = (root / folder).glob("*/model.pt")
    loading = check(root, home, *flags, model=[str(program)])
    return f"{program.stat().st_size / 1e6:,.0f} MB; the command {saving:.0f} MB to save, {loading:.0f} MB to load"


def saved() -> None:
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres, postgres.database() as url:
        root, home = write(Path(name, "project"), {"big.py": GIGABYTE}), Path(name, "home")
        print(f"here: {save_and_load(root, home, 'here')}; {stored_mb(home):,.0f} MB stored")
        with serving(Path(name, "server"), slots=1, cold=1, database_url=url) as server:
            idle = peak_mb(server.process.pid)
            print(f"Postgres: {save_and_load(root, home, 'served', '--server', server.url)}", end="")
            with server.client.stream("GET", "/api/v1/results/1/artifact?zip=true") as response:
                zipped = sum(map(len, response.iter_bytes())) / 1e6
            print(f"; web and worker {peak_mb(server.process.pid):.0f} MB, from {idle:.0f}; a zip of {zipped:,.0f} MB")


def checkpoint() -> None:
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres:
        root, home = Path(name, "project"), Path(name, "home")
        make_project(root)
        print(f"here: the command and its worker {check(root, home):.0f} MB; {stored_mb(home):.1f} MB stored")
        for kind, database in (("SQLite", nullcontext("")), ("Postgres", postgres.database())):
            with database as url, serving(Path(name, kind), slots=1, cold=1, database_url=url) as server:
                idle = peak_mb(server.process.pid)
                client = check(root, home, "--server", server.url, "--include", "best.pt")
                print(
                    f"{kind}: the client {client:.0f} MB; web and worker {peak_mb(server.process.pid):.0f} MB", end=""
                )
                print(f", from {idle:.0f} MB")


if __name__ == "__main__":
    put_on_path()
    for part in (checkpoint, saved):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
