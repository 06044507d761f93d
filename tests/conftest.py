import pytest
from click.testing import CliRunner
from helpers import make_corpus, write_jsonl
from hypothesis import HealthCheck, settings

import streamclf as sc
from streamclf.budget import Budget
from streamclf.cli import app

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli():
    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def block_bytes(monkeypatch):
    """Makes blocks, and with them chunks, as small as a test needs."""
    return lambda size: monkeypatch.setattr(Budget, "block_bytes", size)


@pytest.fixture(scope="session")
def corpus():
    return make_corpus(900)


@pytest.fixture(scope="session")
def corpus_file(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "train.jsonl"
    return write_jsonl(path, *corpus, number=range(len(corpus[0])))


@pytest.fixture(scope="session")
def model_file(corpus_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "softmax.model"
    sc.SoftmaxClassifier().fit(sc.read(corpus_file), output=path)
    return path
