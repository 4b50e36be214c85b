from tests.support.processes import canitrace


def test_a_token_is_created_listed_and_revoked(tmp_path):
    secret = canitrace("token", "create", "[bold]ci", "--role", "reader", home=tmp_path).stdout.strip()
    assert secret.startswith("cit_")
    assert canitrace("token", "revoke", "[bold]ci", home=tmp_path).returncode == 0
    listing = canitrace("token", "list", home=tmp_path).stdout
    assert secret not in listing
    identity, name, role, _created, state = listing.splitlines()[1].split()
    assert (identity, name, role, state) == ("1", "[bold]ci", "reader", "revoked")
