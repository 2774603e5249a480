"""Runs one case, and returns its row of results as plain data.

A contestant's entry has `seconds` and `error` if it finished. `bound` marks seconds at which it
was stopped, `scaled` an estimate from part of the grid, and `status` says why there is no time.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from benchmarks import calibrate, referee, timing
from benchmarks.cases import Judge, Measure, Race
from benchmarks.data import Unavailable
from benchmarks.peers.base import Peer, Setting

Row = dict[str, Any]
OUR_CAP = 120  # seconds for one case; the first may have to compile
LONGEST_CAP = 120
DEFAULTS_CAP = 3  # for default settings on which no target rests


def measure(case: Measure) -> Row:
    row: Row = {"name": case.name, "figures": [], "sheet": case.sheet}
    try:
        row["figures"] = [asdict(figure) for figure in case.take()]
    except Exception as error:
        row["status"] = f"failed: {timing.describe(error)}"
    return row


def race(case: Race, ours_only: bool) -> Row:
    case.problem.prepared()
    found = calibrate.stored(case) if ours_only else calibrate.settings(case)
    judge = Judge(case.problem, found.get("best")) if case.refereed else None
    ours = _ours(case, judge)
    cap = min(max(case.cap, 1.2 * case.target * ours.get("seconds", 0)), LONGEST_CAP)
    peers, defaults = ({}, {}) if ours_only else _peers(case, found, judge, cap)
    for entry in [ours, *peers.values(), *defaults.values()]:
        if judge and "objectives" in entry:
            _settle(entry, judge)
    head = {"name": case.name, "table": case.table, "target": case.target}
    return head | {"ours": ours, "peers": peers, "defaults": defaults}


def _ours(case: Race, judge: Judge | None) -> Row:
    """Timed in this process, where a profiler can see it. The first call is kept apart."""

    def once() -> timing.Run:
        return timing.clock(lambda: case.solve(case.problem))

    try:
        with _deadline(OUR_CAP):
            first = once()
            # Beyond this, loading compiled code is a small part, and a repeat is dear.
            run = first if first.seconds > 30 else timing.median(once)
        return _entry(run, judge) | {"first_call": first.seconds}
    except Exception as error:
        return {"status": f"failed: {timing.describe(error)}"}


@contextmanager
def _deadline(seconds: int) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TimeoutError(f"over {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def _peers(case: Race, found: dict[str, Any], judge: Judge | None, cap: float) -> tuple[Row, Row]:
    """Each peer at its calibrated setting, and at its default."""
    peers, defaults = {}, {}
    contested = any(found.get(peer.name, {}).get("status") == "ok" for peer in case.peers)
    for peer in case.peers:
        outcome = found.get(peer.name, {"status": "not set up"})
        if not case.refereed:
            outcome = {"status": "ok", "setting": peer.setting}
        status = outcome["status"]
        # Running into the cap again is worth its time only if that bound is all there is.
        if status == "ok" or (status == "capped" and not contested):
            peers[peer.name] = _peer(peer, case, outcome["setting"], judge, cap)
        else:
            peers[peer.name] = {"status": "dropped" if status == "capped" else status}
        finished = "seconds" in peers[peer.name] and not peers[peer.name].get("bound")
        if judge and peer.default == "always":
            defaults[peer.name] = _peer(peer, case, {}, judge, case.cap)
        elif judge and peer.default == "if timed" and finished:
            defaults[peer.name] = _peer(peer, case, {}, judge, DEFAULTS_CAP)
    return peers, defaults


def _peer(peer: Peer, case: Race, setting: Setting, judge: Judge | None, cap: float) -> Row:
    try:
        entry = _entry(peer.run(case.problem, setting, cap, timing.SLOW), judge)
    except timing.Capped:
        entry = {"seconds": cap, "bound": True}
    except Unavailable:
        entry = {"status": "not set up"}
    except RuntimeError as error:
        entry = {"status": f"failed: {error}"}
    return entry | {"setting": setting}


def _entry(run: timing.Run, judge: Judge | None) -> Row:
    entry: Row = {"seconds": run.seconds}
    if run.answer is not None and run.answer.rows is not None:
        entry = {"seconds": run.seconds * run.answer.scale, "scaled": True}
    if judge:
        entry["objectives"], entry["error"] = judge.score(run.answer)
    return entry


def _settle(entry: Row, judge: Judge) -> None:
    """Finish the scoring that needs everyone's objectives."""
    objectives = entry.pop("objectives")
    entry["error"] = float(judge.error(objectives, entry["error"]))
    if referee.is_concave(judge.problem.model):
        entry["mean_objective"] = float(np.mean(objectives))
