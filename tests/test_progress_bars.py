import io

import pytest

import mindcv_data as md
from support.data import write_folder


@pytest.mark.parametrize(("terminal", "rank", "shown"), [(True, 0, True), (True, 1, False), (False, 0, False)])
def test_bars_go_to_a_terminals_stderr_on_rank_0(terminal, rank, shown, tmp_path, monkeypatch, capsys):
    dataset, stderr = md.create_dataset(root=write_folder(tmp_path)), io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setenv("RANK_SIZE", "2")
    monkeypatch.setenv("RANK_ID", str(rank))
    md.compute_mean_std(dataset)
    assert ("0/12" in stderr.getvalue()) == shown
    assert capsys.readouterr().out == ""
