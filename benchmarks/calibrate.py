"""Finds each peer's loosest setting that reaches the accuracy, and its fastest variant.

The outcome for a peer is a dict with a `status`:
    "ok"          `setting` reaches the accuracy
    "dropped"     stopped after `seconds`, far behind another peer; it is not timed
    "capped"      stopped at the race's cap, at `setting`
    "inaccurate"  no setting reached the accuracy; the nearest had this `error`
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

from benchmarks.cases import Judge, Race
from benchmarks.data import Unavailable
from benchmarks.peers.base import Ladder, Peer, Setting
from benchmarks.referee import ACCURACY
from benchmarks.timing import Capped, describe

SETTINGS = Path(__file__).with_name("settings.json")
HOPELESS = 2.5  # times the fastest peer so far
ALWAYS_WAIT = 0.6  # seconds


def settings(race: Race, redo: bool = False) -> dict[str, Any]:
    """The stored outcomes for a race's peers. Those not yet stored are found and stored now."""
    found = {} if redo else stored(race)
    missing = [peer for peer in race.peers if race.refereed and peer.name not in found]
    judge, fastest = Judge(race.problem, found.get("best")), math.inf
    for peer in missing:
        cap = min(race.cap, max(ALWAYS_WAIT, HOPELESS * fastest))
        try:
            found[peer.name], seconds = _calibrate(peer, judge, cap)
        except Unavailable:
            continue
        if found[peer.name]["status"] == "capped" and cap < race.cap:
            found[peer.name] = {"status": "dropped", "seconds": round(cap, 1)}
        fastest = min(fastest, seconds)
        print(f"{race.key}: {peer.name}: {found[peer.name]} {seconds:.3g} s", file=sys.stderr)
    if missing:
        if judge.by_objective:
            found["best"] = [None if math.isnan(value) else value for value in judge.best]
        everything = json.loads(SETTINGS.read_text()) | {race.key: found}
        lines = [_entry(key, everything[key]) for key in sorted(everything)]
        SETTINGS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return found


def stored(race: Race) -> dict[str, Any]:
    return json.loads(SETTINGS.read_text()).get(race.key, {})


def _entry(key: str, found: dict[str, Any]) -> str:
    """One line a peer, so that a new calibration gives a readable diff."""
    lines = [f'    "{name}": {json.dumps(outcome)}' for name, outcome in found.items()]
    return f'  "{key}": {{\n' + ",\n".join(lines) + "\n  }"


class _Search:
    """Trials of one peer on one problem, and the best that they have shown."""

    def __init__(self, peer: Peer, judge: Judge, cap: float) -> None:
        self.peer, self.judge, self.cap = peer, judge, cap
        self.best: Setting | None = None
        self.capped: Setting | None = None
        self.seconds = self.error = math.inf

    def trial(self, setting: Setting) -> tuple[float, float]:
        """The error, and the CPU seconds for the whole grid."""
        try:
            run = self.peer.run(self.judge.problem, setting, self.cap, slow=0.03)
        except Capped:
            self.capped = self.capped or setting
            raise
        error = self.judge.error(*self.judge.score(run.answer))
        self.error = min(self.error, error)
        if error <= ACCURACY:
            # Another variant matters only if it is faster.
            self.cap = min(self.cap, max(0.1, 1.2 * run.cpu_seconds))
        return error, run.cpu_seconds * (run.answer.scale if run.answer else 1)

    def climb(self, ladder: Ladder) -> None:
        """From the start, loosen while that is accurate; or else tighten until it is."""
        rung = ladder.start
        error, seconds = self.trial(ladder.settings[rung])
        if error <= ACCURACY:
            while error <= ACCURACY:
                self.keep(ladder, rung, seconds)
                if (rung := rung - 1) < 0:
                    return
                error, seconds = self.trial(ladder.settings[rung])
            return
        for rung in range(ladder.start + 1, len(ladder.settings)):
            if seconds > self.seconds:  # already beaten, and tighter is only slower
                return
            error, seconds = self.trial(ladder.settings[rung])
            if error <= ACCURACY:
                return self.keep(ladder, rung, seconds)

    def keep(self, ladder: Ladder, rung: int, seconds: float) -> None:
        if seconds < self.seconds or self.best in ladder.settings:
            self.best, self.seconds = ladder.settings[rung], min(seconds, self.seconds)


def _calibrate(peer: Peer, judge: Judge, cap: float) -> tuple[dict[str, Any], float]:
    assert peer.ladders is not None
    search, ladders = _Search(peer, judge, cap), peer.ladders(judge.problem)
    if judge.by_objective:
        # The tightest setting goes first, to give the others an objective to reach.
        ladders = [Ladder(ladders[0].settings[-1:]), *ladders]
    for ladder in ladders:
        try:
            search.climb(ladder)
        except Capped:
            continue
        except RuntimeError as error:  # such as a solver that cannot take this model
            print(f"  {peer.name}, {ladder.settings[0]}: {describe(error)}", file=sys.stderr)
    if search.best is not None:
        return {"status": "ok", "setting": search.best}, search.seconds
    if search.capped is not None:
        return {"status": "capped", "setting": search.capped}, math.inf
    nearest = float(f"{search.error:.1e}") if math.isfinite(search.error) else None
    return {"status": "inaccurate", "error": nearest}, math.inf
