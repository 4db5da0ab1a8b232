"""The mean true distance to five neighbours, for each geometry that aims at the surfaces.

    python benchmarks/surfaces.py --ihdp DIR [--only acic unseen] [--draws 1]

In brackets is the ratio to matching on the raw covariates.
"""

from cohorts import command_line, designs
from common import compare, mean_table, print_table

from cfmatch import geometry

GEOMETRIES = {
    "Raw": geometry.Euclidean(),
    "Stretch, importance": geometry.Stretch("importance"),
    "Stretch, metric": geometry.Stretch("metric"),
    "Hybrid": geometry.Hybrid(),
    "OCC": geometry.OCC(),
    "Neural": geometry.Neural(),
    "Distilled": geometry.Distilled(),
    "Default": geometry.Auto(),
}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--draws", type=int, default=1, help="the most seeds or instances to use")
    args = parser.parse_args()
    rows = []
    for design in designs(args.ihdp, args.only):
        samples = map(design.load, design.draws[: args.draws])
        raw, *others = mean_table(compare(each, GEOMETRIES) for each in samples)["oracle_distance"]
        rows.append([design.name, raw, *(f"{each:.3f} ({each / raw:.2f})" for each in others)])
    print_table("Mean oracle distance", ["Design", *GEOMETRIES], rows)


if __name__ == "__main__":
    main()
