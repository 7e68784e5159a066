import json

import pytest

from tuner.config import load_config


def words(p):
    text = str(p) + f" ldb {p.ldb}" * (p.ldb != p.b.rows) + " beta" * p.accumulate
    packed = p.batch == 1 or (p.stride_a, p.stride_b) == (p.lda * p.a.cols, p.ldb * p.b.cols)
    return text + f" strides {p.stride_a} {p.stride_b}" * (not packed)


@pytest.fixture
def imported_log(command, tmp_path):
    def run(content, *flags):
        (tmp_path / "source").write_bytes(content.encode() if isinstance(content, str) else content)
        done = command("import", "source", *flags)
        assert done.code == 0, done.err
        (tmp_path / "log.yaml").write_text(done.out)
        model = load_config(tmp_path / "log.yaml")
        assert not model.warnings
        done.counts = {words(x.calls[0].problem): x.count for x in model.layers}
        return done

    return run


@pytest.fixture
def saved(tmp_path):
    # Importing it skips a test if transformers is absent, which the tests of logs do not need.
    from tests.importers.small_models import config_of

    def save(architecture, **changes):
        path = tmp_path / "config.json"
        path.write_text(json.dumps(config_of(architecture).to_dict() | changes))
        return path

    return save


@pytest.fixture
def imported(command, tmp_path):
    def run(source, *flags):
        done = command("import", source, "-o", "model.yaml", "--force", *flags)
        assert done.code == 0, done.err
        done.model = load_config(tmp_path / "model.yaml")
        assert not done.model.warnings
        layers = {x.name: x.linear for x in done.model.layers if x.linear}
        done.experts = {x.name: x.experts for x in done.model.layers if x.experts}
        done.sizes = {name: (x.in_features, x.out_features) for name, x in layers.items()}
        done.dtypes = {name: x.dtype for name, x in layers.items()}
        done.formats = {name: x.quantization for name, x in layers.items()}
        done.text = (tmp_path / "model.yaml").read_text()
        return done

    return run
