"""Make every table and figure of "Bayesian reconstruction of impact parameter distributions from
two observables for intermediate energy heavy ion collisions" again, from our own events.

The samples take most of the time. They are kept and reused.
"""

import reproduction
from bayesian.study import QUICK, Size, Study
from bayesian_samples import ENERGIES

SECTIONS = ("fluctuations", "kernels", "classes")


def main(words: list[str] | None = None) -> None:
    parser = reproduction.parser(__doc__, SECTIONS)
    parser.add_argument("--events", type=int, default=Size.events, help="of minimum bias")
    parser.add_argument("--fixed-events", type=int, default=Size.fixed_events, help="at each b")
    options = parser.parse_args(words)
    size = QUICK if options.quick else Size(options.events, options.fixed_events)
    studies = [Study(energy, size) for energy in ENERGIES]
    reproduction.run("bayesian", options.sections or SECTIONS, options, studies)


if __name__ == "__main__":
    main()
