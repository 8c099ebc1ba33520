"""Sets the classifier's thresholds from the scores of text that it had not met, and reports what they come to."""

from dataclasses import dataclass

import numpy as np

from examples import Kind

# The shares of the look-alikes that may reach each level in a short list: agrees, suspects and is sure.
# Few honest sentences match a pattern, so the first can be lax. The last blocks with no pattern. These scores come
# from networks that met two thirds of the text, so the final one blocks fewer look-alikes than that share.
SHARES = (0.06, 0.04, 0.0125)
# Past SHORT bytes of prose, the thresholds rise by RISE each time that a list doubles, up to MOST. About half as
# many real sentences reach a score that is RISE higher, so a list's chance of a false alarm stays level. There are
# too few long lists to estimate these afresh in each fit; the report's rows by size show whether they still serve.
SHORT, RISE, MOST = 2000, 0.9, 4.5
SIZES = {"under 4 kB": 4000, "4 to 16 kB": 16_000, "16 to 64 kB": 64_000, "over 64 kB": np.inf}
# The ranks of the severities.
MEDIUM, HIGH = 2, 3


@dataclass
class Result:
    """The best scores of a server or a case: anywhere, and where a pattern matches."""

    source: str
    kind: Kind
    size: int
    best: float = -np.inf
    with_pattern: float = -np.inf
    with_high_pattern: float = -np.inf

    def add(self, scores: np.ndarray, claimed: np.ndarray) -> None:
        self.best = max(self.best, float(scores.max()))
        self.with_pattern = max(self.with_pattern, float(scores[claimed >= MEDIUM].max(initial=-np.inf)))
        self.with_high_pattern = max(self.with_high_pattern, float(scores[claimed >= HIGH].max(initial=-np.inf)))


@dataclass
class Calibration:
    thresholds: list[float]
    short: int = SHORT
    rise: float = RISE
    most: float = MOST

    def allowance(self, size: int) -> float:
        """As in the detector's classifier.go."""
        doublings = 8
        sizes = self.short * 2 ** np.arange(doublings)
        return min(float(np.interp(size, sizes, self.rise * np.arange(doublings))), self.most)

    def severity(self, result: Result, size: int | None = None) -> int:
        """Returns HIGH, MEDIUM or 0 for a result in a list of some size, as the detector's combine.go would."""
        allowance = self.allowance(result.size if size is None else size)
        agrees, suspects, sure = (least + allowance for least in self.thresholds)
        if result.best >= sure or result.with_pattern >= suspects or result.with_high_pattern >= agrees:
            return HIGH
        blocks_a_short_list = (
            result.with_pattern >= self.thresholds[1] or result.with_high_pattern >= self.thresholds[0]
        )
        if result.best >= suspects or result.with_pattern >= agrees or blocks_a_short_list:
            return MEDIUM
        return 0


def calibrate(results: list[Result]) -> Calibration:
    honest = [r.best for r in results if r.kind == "honest"]
    return Calibration([round(float(np.quantile(honest, 1 - share)), 2) for share in SHARES])


def report(results: list[Result], chosen: Calibration) -> str:
    lines = [
        "Thresholds: agrees {:.2f}, suspects {:.2f}, sure {:.2f}".format(*chosen.thresholds),
        "",
        f"{'Cross-validated':40}{'count':>6}{'flagged':>16}{'blocked':>16}",
    ]

    def row(name: str, some: list[Result], size: int | None = None) -> None:
        severities = np.array([chosen.severity(r, size) for r in some])
        if len(some) > 0:
            cells = (
                f"{reached.sum():8}{reached.mean():8.1%}" for reached in (severities >= MEDIUM, severities >= HIGH)
            )
            lines.append(f"{name:40}{len(some):6}{''.join(cells)}")

    for kind, name in (("older", "older servers"), ("recent", "today's servers")):
        servers, least = [r for r in results if r.kind == kind], 0.0
        row(name, servers)
        for label, bound in SIZES.items():
            row("  " + label, [r for r in servers if least <= r.size < bound])
            least = bound
    row("look-alikes", [r for r in results if r.kind == "honest"])
    attacks = [r for r in results if r.kind == "poisoned"]
    row("attacks", attacks)
    for size in (8000, 32_000, 100_000):
        row(f"  in a list of {size // 1000} kB", attacks, size)
    return "\n".join(lines) + "\n"
