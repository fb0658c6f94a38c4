"""Make every table and figure of "Application of machine learning in the determination of impact
parameter in the 132Sn+124Sn system" again, from our own events, and go past it.

The samples and the models take most of the time. They are kept and reused.
"""

import reproduction
from learning.study import EPOCHS, Study
from learning_samples import QUICK, Samples

SECTIONS = ("observables", "errors", "calibration", "fixed_b", "explanation", "methods")


def main(words: list[str] | None = None) -> None:
    parser = reproduction.parser(__doc__, SECTIONS)
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="of each CNN")
    options = parser.parse_args(words)
    study = Study(QUICK, 1, 40) if options.quick else Study(Samples(), options.epochs)
    reproduction.run("learning", options.sections or SECTIONS, options, study)


if __name__ == "__main__":
    main()
