"""One small histogram, and the text that each format writes for it."""

import numpy as np
import yaml

EDGES = np.array([0.0, 2.5, 5, 10, 20, 22.5])
COUNTS = np.array([901.0, 403, 307, 151, 13])


def rows(*columns, between="\t"):
    return "".join(between.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def yoda(kind, body, name="/A/et"):
    return f"BEGIN YODA_{kind} {name}\nPath: {name}\nTitle: ~\n---\n{body}END YODA_{kind}\n"


def formats(edges, counts):
    """The same histogram, as each text format writes it."""
    low, high, errors, half = edges[:-1], edges[1:], np.sqrt(counts), np.diff(edges) / 2
    listed = f"Edges(A1): [{', '.join(f'{x:.9e}' for x in edges)}]\n"
    estimates = rows(counts, -errors, errors, -counts / 9, counts / 9)
    cells = [
        {
            "value": n,
            "errors": [{"symerror": n**0.5, "label": "stat"}, {"symerror": "9%", "label": "sys"}],
        }
        for n in counts.tolist()
    ]
    bins = [{"low": a, "high": b} for a, b in zip(low.tolist(), high.tolist(), strict=True)]
    table = {
        "independent_variables": [{"header": {"name": "et", "units": "GeV"}, "values": bins}],
        "dependent_variables": [{"header": {"name": "N"}, "values": cells}],
    }
    titled = "XLabel: et [GeV]\n"
    return {
        "h.csv": "et_low (GeV),et_high (GeV),counts\n" + rows(low, high, counts, between=","),
        "h.yaml": yaml.safe_dump(table),
        "scatter.yoda": yoda(
            "SCATTER2D_V2", titled + rows(low + half, half, half, counts, errors, errors)
        ),
        "one.yoda": yoda(
            "HISTO1D_V2",
            f"{titled}Total Total {counts.sum()} 0\nOverflow Overflow 0 0\n"
            + rows(low, high, counts, counts),
        ),
        "two.yoda": yoda("HISTO1D_V3", f"{titled}{listed}0 0\n{rows(counts, counts)}0 0\n"),
        "estimate.yoda": yoda(
            "ESTIMATE1D_V3",
            f'{titled}{listed}ErrorLabels: ["stats", "lumi"]\n'
            f"nan --- --- --- ---\n{estimates}nan --- --- --- ---\n",
        ),
    }


def check(found, edges=EDGES, contents=COUNTS, variances=COUNTS):
    np.testing.assert_allclose(found.edges[0], edges, atol=1e-9)
    np.testing.assert_allclose(found.contents, contents)
    if variances is None:
        assert found.variances is None
    else:
        np.testing.assert_allclose(found.variances, variances)
