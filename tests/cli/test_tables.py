import polars as pl


def test_a_printed_table_shows_users_text_whole_and_as_it_is(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    name = "[bold]site[/bold] :smile: " + "and a long name " * 20 + "\x1b[2J"
    rows = pl.DataFrame({name: ["a", "b"] * 20, "label": [0, 1] * 20})
    rows.write_parquet(tmp_path / "rows.parquet")
    printed = cli("check", tmp_path / "rows.parquet").out
    assert name.replace("\x1b", "\\x1b") in printed
    assert "\x1b" not in printed
