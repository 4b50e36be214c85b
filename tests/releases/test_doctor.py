"""What a release lacks by design is ok, and the doctor's silent fault is silent on every one."""

import json

from tests.support.processes import canitrace
from tests.support.releases import ENVIRONMENTS, spec_for


def test_the_doctor_finds_nothing_amiss(release, tmp_path):
    finished = canitrace("doctor", "--env", spec_for(release), "--json", home=tmp_path, environments_dir=ENVIRONMENTS)
    checks = {check["name"]: check for check in json.loads(finished.stdout)["checks"]}
    assert ([check for check in checks.values() if not check["ok"]], finished.returncode) == ([], 0)
    assert checks["torchscript"]["detail"].startswith("By design") is (release == "2.16.0")
