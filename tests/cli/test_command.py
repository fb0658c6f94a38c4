"""The frame that all commands share: help, config files and one-line errors."""

import json
import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import COMMANDS, main
from impaqmd.cli.parsing import parse
from impaqmd.files.read import read_run


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name, capsys):
    main([name, "--help"])
    text = capsys.readouterr().out
    assert f"impaqmd {name}" in text.partition("Example")[2]
    assert "--config" in text


def test_help_loads_no_heavy_library(launch):
    script = f"""
import sys
from impaqmd.cli import main
for name in {list(COMMANDS)}:
    main([name, "--help"])
print(sorted({{"numpy", "numba", "pandas", "pyarrow", "matplotlib"}} & set(sys.modules)))
"""
    assert launch("-c", script).communicate()[0].splitlines()[-1] == "[]"


def test_a_warm_run_loads_neither_pandas_nor_the_compiler(launch, words, tmp_path):
    argv = [*words(events=10, output=tmp_path / "a.parquet"), "--fragments", "--spectrum"]
    script = f"""
import sys
from impaqmd.cli import main
main({argv})
print(sorted({{"pandas", "scipy.linalg", "awkward"}} & set(sys.modules)))
"""
    out, err = launch("-c", script).communicate()
    assert (out.splitlines()[-1], err) == ("[]", "")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_refuses_a_misspelt_key(name, refusal, tmp_path):
    right, wrong = ("file", "fiel") if name == "info" else ("output", "outptu")
    (tmp_path / "c.toml").write_text(f"{wrong} = 'x'")
    assert f"did you mean '{right}'" in refusal(name, "--config", tmp_path / "c.toml")


def test_command_line_overrides_the_commands_table_which_overrides_the_top(carbon, tmp_path):
    lines = [f"{name} = {json.dumps(x)}" for name, x in carbon.items()]
    lines += ["events = 9", "b-range = [1, 2]", "[simulate]", "events = 4", "[merge]", "files = []"]
    (tmp_path / "c.toml").write_text("\n".join(lines), encoding="utf-8-sig")
    main(["simulate", f"--config={tmp_path}/c.toml", "--energy", "50", "-o", tmp_path / "a"])
    settings = read_run(tmp_path / "a").settings
    assert (settings["energy"], settings["events"], settings["b_range"]) == (50, 4, [1, 2])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"energy = ", "not a TOML file"),
        (b"\xff\xfe\x00", "not a TOML file"),
        (b"energy = 'high'", "high"),
        (b"energy = [1, 2]", "energy"),
        (b"energy = {a = 1}", "energy"),
        (b"energy = 50\nb_range = [1]", "b.range"),
        (b"energy = 50\n[force]\nalhpa = 1", "did you mean 'alpha'"),
        (b"energy = 50\n[acceptance]\ntriger = 1", "did you mean 'trigger'"),
        (b"energy = 50\n[overwrite]\na = 1", "overwrite"),
        (b"energy = 50\n[scheduler]\na = 1", "scheduler"),
    ],
)
def test_bad_config(content, cause, refusal, words, tmp_path):
    (tmp_path / "c.toml").write_bytes(content)
    argv = words(energy=None, events=1, output=tmp_path / "a", config=tmp_path / "c.toml")
    assert re.search(cause, refusal(*argv))


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["simulat"], "simulate"),
        (["merge", "a", "-o", "b", "--overwirte"], "--overwrite"),
        (["merge", "a.parquet"], "--output"),
        (["info", "--config"], "--config"),
        (["merge", "-o", "b"], "needs FILES"),
        (["merge", "a", "-o", "b", "-o", "c"], "--output takes one value"),
        (["info", "a", "b"], "the word 'b'"),
        (["--overwrite", "merge", "a", "-o", "b"], "first word"),
        (["demo", "--events", "2.5"], "--events must be a whole number"),
        (["demo", "--seed", "-1"], "--seed must be"),
        (["info", "--config", "absent.toml"], "absent.toml: No such file"),
        (["info", "absent.parquet"], "does not exist"),
    ],
)
def test_bad_usage(argv, cause, refusal):
    assert cause in refusal(*argv)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"b": 0, "clusters": "iso-mst", "first_event": 5, "fragments": True, "spectrum": True},
        {
            "force": impaqmd.Force(alpha=-356, beta=303, gamma=7 / 6, rho0=0.165, c_s=31),
            "cross_section": 40,
            "b_table": {"b_fm": [0, 1, 3], "density": [0, 1 / 3, 0]},
            "acceptance": {
                "name": 'a "ball"',
                "arrays": [{"theta": [3, 170], "thresholds": {"1": 2.5}, "efficiency": 0.9}],
                "trigger": {"multiplicity": 4},
            },
        },
    ],
)
def test_info_prints_a_config_that_reproduces_the_file(options, carbon, tmp_path, capsys):
    first, again, config = (tmp_path / name for name in ("a.parquet", "b.parquet", "a.toml"))
    impaqmd.simulate(**carbon | options, events=30, output=first)
    main(["info", first])
    config.write_text(capsys.readouterr().out)
    main(["simulate", "--config", config, "-o", again])
    assert read_run(again) == read_run(first)
    pd.testing.assert_frame_equal(pd.read_parquet(again), pd.read_parquet(first), check_exact=True)


def test_words_may_stand_in_any_order_and_an_argument_may_have_its_flag(tmp_path):
    (config := tmp_path / "c.toml").write_text("data = 'x'\ncomplete = true\ncuts = [3, '4']")
    words = ["--config", str(config), "reconstruct", "a", "--sigma=1e3", "b", "--degrees", "2", "3"]
    given = parse([*words, "c", "-o", "d", "--rising", "x", "--rising", "y", "--upper", "-2"])[1]
    assert given == {"data": ["a", "b", "c"], "output": Path("d"), "complete": True} | {
        "cuts": [3, 4], "sigma": 1000, "degrees": [2, 3], "rising": ["x", "y"], "upper": -2
    }  # fmt: skip
    assert parse([*words, "--complete=False", "-o", "d"])[1]["complete"] is False
    given = parse(["reweight", "--class", "0", "--overwrite", "007", "result", "-o", "d"])[1]
    assert given["overwrite"] is True
    assert (given["simulation"], given["class_"]) == ("007", 0)


def test_a_named_force_overrides_a_configs_own(words, tmp_path):
    (tmp_path / "c.toml").write_text("[force]\nalpha = -300")
    main(words(events=1, force="iq1", output=tmp_path / "a", config=tmp_path / "c.toml"))
    assert read_run(tmp_path / "a").settings["force"] == "iq1"


def test_info_of_a_table_with_a_gap_gives_its_first_range(carbon, tmp_path):
    parts = [
        impaqmd.simulate(**carbon, events=3, first_event=k, output=tmp_path / f"{k}")
        for k in (0, 9)
    ]
    text = impaqmd.describe(impaqmd.merge(parts, tmp_path / "all"))
    assert "0 to 2, 9 to 11" in text
    assert tomllib.loads(text)["events"] == 3
