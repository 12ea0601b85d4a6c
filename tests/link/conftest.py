import pytest

from tests.link.pair import serving, write_edge, write_server


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("SE_TOKEN", raising=False)


@pytest.fixture(scope="session")
def edge(tmp_path_factory):
    return write_edge(tmp_path_factory.mktemp("edge") / "model.onnx")


@pytest.fixture(scope="session")
def server_file(tmp_path_factory):
    return write_server(tmp_path_factory.mktemp("server") / "server.onnx")


@pytest.fixture
def url(server_file):
    with serving(server_file) as url:
        yield url
