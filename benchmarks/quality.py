"""The default's neighbour regret (CNR) and effect error (PEHE) beside its peers'.

    python benchmarks/quality.py --ihdp DIR [--only acic unseen] [--fresh]

Each cell is a mean over draws. Peers' scores are kept in benchmarks/output/; ours never are.
pymalts2 runs on the first draw alone, so its ratio is to our score on that draw.
"""

import json
import sys
import time
import warnings
from collections.abc import Iterable
from statistics import fmean, geometric_mean

import cate_peers
import matching_peers
from boosted import Study
from cohorts import Design, command_line, designs
from common import OUTPUT, K, match_everyone, pehe, print_table
from threadpoolctl import threadpool_limits

import cfmatch
from cfmatch.datasets import Sample
from cfmatch.kernels import neighbor_regret, opposite_arm_knn

MEASURES = {"CNR": matching_peers.PEERS, "PEHE": cate_peers.PEERS}
FIRST_DRAW_ONLY = {"pymalts2"}

Scores = dict[str, float | str]  # by method; text says why there is no number


def score_peer(name: str, study: Study, sample: Sample) -> float | str:
    if name in cate_peers.PEERS:
        return pehe(sample, cate_peers.PEERS[name](study))
    try:
        coordinates, metric = matching_peers.PEERS[name](study)
    except TimeoutError as error:
        return str(error)
    neighbors, _ = opposite_arm_knn(coordinates, sample.arm, K, metric, threads=1)
    return float(neighbor_regret(sample.mu0, sample.mu1, sample.arm, neighbors).mean())


def score_peers(label: str, sample: Sample, names: Iterable[str], fresh: bool) -> Scores:
    path = OUTPUT / "peers" / f"{label}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    scores = json.loads(path.read_text()) if path.exists() and not fresh else {}
    study = Study(sample)
    for name in (name for name in names if name not in scores):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            scores[name] = score_peer(name, study, sample)
        path.write_text(json.dumps(scores))
        print(f"{label}: {name}, {time.perf_counter() - start:.1f} s", file=sys.stderr)
    return scores


def score_default(sample: Sample) -> Scores:
    fit = match_everyone(sample)
    regret = cfmatch.evaluate(fit, mu0=sample.mu0, mu1=sample.mu1)["cnr"]
    return {"CNR": regret, "PEHE": pehe(sample, fit.units["cate"].to_numpy())}


def score_design(design: Design, fresh: bool) -> list[Scores]:
    """One entry per draw: each peer under its name, and the default under each measure's."""
    names, draws = [name for peers in MEASURES.values() for name in peers], []
    for draw in design.draws:
        sample = design.load(draw)
        draws.append(score_peers(f"{design.name}-{draw}", sample, names, fresh))
        draws[-1] |= score_default(sample)
        names = [name for name in names if name not in FIRST_DRAW_ONLY]
    return draws


def against_peers(measure: str, draws: list[Scores]) -> tuple[list[float | str], str, float]:
    """The peers' means, the peer that does best against us, and our ratio to it."""
    means, ratios = [], {}
    for name in MEASURES[measure]:
        finished = [scores for scores in draws if isinstance(scores.get(name), float)]
        means.append(fmean(scores[name] for scores in finished) if finished else draws[0][name])
        if finished:
            ratios[name] = fmean(scores[measure] for scores in finished) / means[-1]
    best = max(ratios, key=ratios.get)
    return means, best, ratios[best]


def report(measure: str, results: dict[Design, list[Scores]]) -> None:
    rows, ratios = [], {}
    for design, draws in results.items():
        means, best, ratio = against_peers(measure, draws)
        rows.append([design.name, fmean(scores[measure] for scores in draws), *means, best, ratio])
        ratios.setdefault(design.group, []).append(ratio)
    peers = [name + " (first draw)" * (name in FIRST_DRAW_ONLY) for name in MEASURES[measure]]
    print_table(measure, ["Design", "cfmatch", *peers, "Best peer", "Ratio"], rows)
    for group, values in ratios.items():
        print(f"Geometric mean ratio, {len(values)} {group}: {geometric_mean(values):.3f}\n")


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--fresh", action="store_true", help="recompute the peers' scores")
    args = parser.parse_args()
    with threadpool_limits(1):
        results = {each: score_design(each, args.fresh) for each in designs(args.ihdp, args.only)}
    for measure in MEASURES:
        report(measure, results)


if __name__ == "__main__":
    main()
