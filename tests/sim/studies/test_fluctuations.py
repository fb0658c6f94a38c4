"""The four cases of the fluctuation study, and the demo that ends with them."""

import json

import numpy as np
import pandas as pd
import pytest

import impaqmd
from impaqmd.cli import main
from support import plain_qmd

CALCIUM = {"projectile": "40Ca", "target": "40Ca", "energy": 120, "b": 2, "seed": 1}


@pytest.fixture(scope="module")
def study():
    return impaqmd.fluctuations(**CALCIUM, events=200)


def test_only_perturbative_vlasov_events_have_no_width(study):
    widths = study.widths().set_index(["init", "mode"])
    still = widths.loc["perturbative", "vlasov"]
    assert still["multiplicity_width"] < 0.1
    assert 0 < still["pt_total_width"] < 0.01
    assert still["distinct"] == 200
    assert (widths.drop(("perturbative", "vlasov"))["multiplicity_width"] > 1.5).all()


def test_perturbed_events_differ_by_a_little_that_only_collisions_make_large(study):
    full, vlasov = (study.distances["perturbative", mode].values for mode in ("full", "vlasov"))
    assert ((full[:, 0] > 0) & (full[:, 0] < 1e-7)).all()
    np.testing.assert_array_equal(full[:, 0], vlasov[:, 0])
    assert np.median(vlasov[:, -1]) < 1e-3 < 5 < np.median(full[:, -1])


def test_vlasov_mode_is_hamiltons_equations_and_nothing_else():
    """A plain leapfrog from the same start, with no random number, gives the same end."""
    beam, force = impaqmd.Beam.named("16O", "12C", 80), impaqmd.FORCES["iq2"]
    model = impaqmd.Model(
        force=force, mode="vlasov", precision="double", dt=1, dt_growth=1, time=60
    )
    history = impaqmd.Generator(beam, model, seed=2).history([0], 1.0, [0, 60])
    r, p, physics = history.r[0, 0], history.p[0, 0], (14, force, force.variance(16, 12))
    for _ in range(60):
        p = p + plain_qmd.motion(r, p, *physics)[0] / 2
        r = r + plain_qmd.motion(r, p, *physics)[1]
        p = p + plain_qmd.motion(r, p, *physics)[0] / 2
    np.testing.assert_allclose(history.r[0, 1], r, atol=2e-3)
    np.testing.assert_allclose(history.p[0, 1], p, atol=0.1)


def test_the_command_writes_what_python_gives(study, tmp_path, capsys):
    options = [f"--{name}={value}" for name, value in CALCIUM.items()]
    main(["fluctuations", *options, "--events=200", "-o", tmp_path / "study"])
    assert "Collisions alone" in capsys.readouterr().out
    written = pd.read_csv(tmp_path / "study" / "widths.csv")
    pd.testing.assert_frame_equal(written, study.widths(), rtol=1e-5, check_dtype=False)
    assert (tmp_path / "study" / "report.html").read_text().count("data:image/png") == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mode": "vlasov"}, "unknown"),
        ({"events": 1}, "from 2"),
        ({"precision": "single"}, "double"),
    ],
)
def test_a_study_that_makes_no_sense_is_refused(change, cause):
    with pytest.raises(impaqmd.ImpaqmdError, match=cause):
        impaqmd.fluctuations(**CALCIUM | {"events": 10} | change)


def test_the_demo_reconstructs_b_and_reuses_only_its_own_folder(tmp_path):
    main(["demo", "-o", tmp_path / "demo", "--events=4000"])
    result = json.loads((tmp_path / "demo" / "result.json").read_text())
    assert result["status"] == "converged"
    errors = [item["b_mean"] - item["true_b_mean"] for item in result["classes"]]
    assert len(errors) == 5
    assert np.abs(errors).max() < 0.4  # a fifth of the demo's events
    assert "Where the fluctuations come from" in (tmp_path / "demo" / "report.html").read_text()

    (tmp_path / "demo" / "demo.toml").unlink()
    with pytest.raises(SystemExit):
        main(["demo", "-o", tmp_path / "demo", "--events=4000"])
