import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.errors import BadInputError, UnavailableError
from app.settings import Settings
from app.store.database import open_database
from app.store.tables.base import Base


def test_the_migrations_make_exactly_the_tables_that_the_code_expects(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_database_from_a_newer_release_is_left_alone(database, settings):
    with database.write() as session:
        session.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UnavailableError, match="newer canitrace"):
        open_database(settings)


@pytest.mark.parametrize("url", ["not a url", "mysql://db/name"])
def test_a_bad_database_url_names_the_setting(tmp_path, url):
    with pytest.raises(BadInputError, match="CANITRACE_DATABASE_URL"):
        open_database(Settings(home=tmp_path, database_url=url))


def test_a_damaged_file_is_reported_and_not_overwritten(tmp_path):
    (tmp_path / "canitrace.db").write_text("someone's notes" * 100)
    with pytest.raises(UnavailableError, match="not a database"):
        open_database(Settings(home=tmp_path))
    assert (tmp_path / "canitrace.db").read_text() == "someone's notes" * 100


def test_a_home_folder_may_have_any_name(tmp_path):
    home = tmp_path / "my 100% home? #1"
    open_database(Settings(home=home)).close()
    assert (home / "canitrace.db").stat().st_size > 0
