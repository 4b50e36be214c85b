"""The web application in this process, with no worker."""

from html.parser import HTMLParser

from fastapi.testclient import TestClient

from app.services import tokens
from app.services.tokens import LOCAL_ADMIN
from app.store.tables.tokens import Role
from app.web.server import create_app


class Web:
    def __init__(self, settings, database):
        self.database = database
        self.app = create_app(settings, database, wake=lambda _device, _batches: None)

    def secret(self, role, name=None):
        with self.database.write() as session:
            return tokens.create(session, LOCAL_ADMIN, name or role, Role(role)).secret

    def client(self, role=None, name=None):
        headers = {"Authorization": f"Bearer {self.secret(role, name)}"} if role else {}
        return TestClient(self.app, base_url="http://localhost:8000", headers=headers)


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.parts, self.elements = [], []

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.parts.append(data)


def _read(response):
    reader = _Reader()
    reader.feed(response.text)
    return reader


def text_of(response):
    """What a page says, with single spaces."""
    return " ".join("".join(_read(response).parts).split())


def elements_of(response, tag=None):
    """The attributes of each element."""
    return [attributes for name, attributes in _read(response).elements if tag in (None, name)]
