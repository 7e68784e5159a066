import pytest


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("ex", ["explain"]),
        ("report model.yaml --format m", ["markdown"]),
        ("explain model.yaml b_m", ["b_mlp_up", "b_mlp_down"]),
        ("verify model.yaml --only b_q", ["b_qkv"]),
        ("tune model.yaml missing.yaml --only b_q", ["b_qkv"]),
    ],
)
def test_bash(command, write_config, monkeypatch, words, offered):
    write_config("- {name: b, hidden_size: 64, heads: 2, batch_size: 1, seq_len: 8}")
    monkeypatch.setenv("_GEMM_TUNER_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"gemm-tuner {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    assert command().out.split() == offered
