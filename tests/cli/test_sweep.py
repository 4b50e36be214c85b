import json
import sys
import sysconfig
from contextlib import closing

from sqlalchemy import update

from app.services import environments
from app.settings import Settings
from app.store.database import open_database
from app.store.tables.base import now
from app.store.tables.sweeps import Sweep
from tests.support.index import make_interpreter, site_packages
from tests.support.moved_sweep import changes_after_a_move
from tests.support.processes import canitrace, serving, wait_for
from tests.support.receiver import receiver_fixture  # noqa: F401
from tests.support.store import SCRIPT, script

# With version 2 of its helper it branches on data, which fx cannot trace.
MODEL = SCRIPT.replace(
    "model = torch.nn.ReLU()",
    "import helper\n\n\ndef model(x):\n    return -x if helper.__version__ == '2' and x.sum() > 0 else x + 1\n",
)
TOML = '[[sweep]]\nname = "kept"\ncron = "@yearly"\npaused = true\n[sweep.job]\nmodels = ["arch:bert"]\n'


def this_torch_with_helper(folder, version):
    python = make_interpreter(folder, helper=version)
    (site_packages(folder) / "outer.pth").write_text(sysconfig.get_path("purelib"))
    return str(python)


def test_a_real_regression_reaches_the_page_and_the_webhook_once(tmp_path, receiver):
    """tests/releases has this between two torch releases, waiting for the clock."""
    settings = Settings(home=tmp_path / "home")
    with closing(open_database(settings)) as database:

        def point(version):
            environments.resolve(database, settings, this_torch_with_helper(tmp_path / version, version), "ours")

        def make_due():
            with database.write() as session:
                session.execute(update(Sweep).values(next_due=now()))

        point("1")
        job = {"models": [script("m", MODEL)], "environments": ["ours"], "backends": ["fx"]}
        with serving(settings.home, slots=1, cold=1) as server:
            found = changes_after_a_move(server.client, receiver, job, lambda: point("2"), "@yearly", make_due)
    assert found == [("regressed", "m", "fx", "pass", "fail")]


def test_a_server_takes_sweeps_from_a_file_at_its_start_and_later(tmp_path):
    file = tmp_path / "sweeps.toml"
    file.write_text(f"{TOML}environments = [{json.dumps(sys.executable)}]\n")
    with serving(tmp_path, sweeps_file=file, nightly="paused") as server:

        def crons():
            return {each["name"]: each["cron"] for each in server.client.get("/api/v1/sweeps").json()["sweeps"]}

        wait_for(lambda: crons() == {"nightly": "0 3 * * *", "kept": "@yearly"})
        file.write_text(file.read_text().replace("@yearly", "@monthly"))
        token = server.client.headers["Authorization"].split()[1]
        finished = canitrace("sweep", "apply", file, "--server", server.url, home=tmp_path / "other", token=token)
        assert (finished.returncode, crons()["kept"]) == (0, "@monthly"), finished.stderr
