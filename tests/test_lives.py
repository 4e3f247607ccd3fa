"""Random lives of a machine, checked against the true calls after every sync.

    python tests/test_lives.py 1000      that many lives; a failure prints its seed and its events
    python tests/test_lives.py 1 417     one life, from seed 417

A life avoids only the cases that docs/faults.md lists as undecidable, each by a `sync()` that the event calls first.
"""

import random
import shutil
import sys
import tempfile
import time
import unittest
from collections import Counter
from datetime import date, datetime
from unittest import mock

from world import DAY, OURS, Dashboard, Machine

import hermes_usage_sync

MODELS = ("glm-5.2", "gpt-5", "qwen3:8b")
HELPER = "helper-model"


class Killed(BaseException):
    pass


class Life:
    def __init__(self, seed, home):
        self.dice, self.m, self.log = random.Random(seed), Machine(home), []
        self.now = self.latest = datetime(2026, 3, 1).timestamp() + self.dice.uniform(0, 300 * DAY)
        self.shapes = {"default": self.dice.choice(("current", "current", "sessions-only", "no-task"))}
        self.per_call = self.dice.random() < 0.85
        self.recovery_keeps_counters = seed % 4 == 0
        self.hermes_backups, self.dashboard_backups, self.ledger_backups, self.exports = [], [], [], []
        self.switches = {}  # the models of each session since the last sync
        self.names = (f"n{number}" for number in range(10**6))
        self.tangled = False  # a counter has been below its peak
        self.inherited = self.forgetful = self.days_unknown = False
        self.vps = Machine(self.m.home / "vps", dashboard=False)
        self.profile("default")

    def profile(self, name=None):
        name = name or self.dice.choice(sorted(self.shapes))
        hermes = self.m.hermes(name, shape=self.shapes[name], journal=self.dice.choice(("WAL", "DELETE")))
        hermes.name = name
        return hermes

    def wait(self, seconds=None):
        self.now += seconds or self.dice.choice((1, 40, 700, 5000, DAY, 12 * DAY)) * self.dice.uniform(1, 2)
        self.latest = max(self.latest, self.now)

    def run(self, *args, code=0):
        self.wait(2)
        outcome = self.m.perform_checked(*args)
        assert outcome.code in (code if isinstance(code, tuple) else (code,)), (args, outcome.code, outcome.document)
        return outcome

    def sync(self, *args):
        self.run(*args, *([] if self.per_call else ["--rows", self.dice.choice(("call", "delta"))]))
        self.switches.clear()
        self.check()

    def check(self):
        shown, true = self.m.dashboard.totals(), self.m.expected()
        assert shown[1:5] == true[1:5] and abs(shown.cost - true.cost) < 1e-6, (shown, true)
        if self.per_call:
            found, models = self.m.dashboard.requests_by("model"), Counter(call.model for call in self.m.truth)
            assert found == models, (found, models)
        if self.per_call and not self.days_unknown:
            days = Counter(f"{date.fromtimestamp(c.at)} {c.model}" for c in self.m.truth if c.model != HELPER)
            found = self.m.dashboard.requests_by("date || ' ' || model")
            assert {key: count for key, count in found.items() if HELPER not in key} == days, (found, days)

    def spend(self, hermes, session, **route):
        count, every = self.dice.randint(1, 6), self.dice.choice((3, 50, 4000, 50_000))
        tokens = tuple(self.dice.randint(1, 9999) for _ in range(4)) if self.dice.random() < 0.7 else (5, 5, 5, 5)
        self.wait(1)
        self.log.append(f"  {hermes.path.parent.name} {session} x{count} {route}")
        hermes.call(session, count, at=self.now, every=every, tokens=tokens, cost=sum(tokens) / 1e6, **route)
        self.wait((count - 1) * every + 1)

    # Hermes

    def calls(self, hermes=None, auxiliary=True):
        hermes = hermes or self.profile()
        if self.tangled and self.now < self.latest:
            self.wait(self.latest - self.now)
        known = dict(hermes.sql("SELECT id, model FROM sessions"))
        session = self.dice.choice([*known, *known, next(self.names), "api-1234"])
        model, kind = self.dice.choice(MODELS), self.dice.random()
        if kind < 0.25 and auxiliary and hermes.shape == "current":
            return self.spend(hermes, session, model=HELPER, task=self.dice.choice(("vision", "compression")))
        # An old Hermes, which writes no usage row, does not follow one that is new enough to recover a session.
        recorded = (kind < 0.9 or self.is_recovered(hermes, session)) and hermes.shape != "sessions-only"
        model = model if recorded else known.get(session, model)
        mode = ""
        if recorded and session in known and self.dice.random() < 0.3 and not self.is_recovered(hermes, session):
            ((model, mode),) = hermes.sql("SELECT model, billing_mode FROM sessions WHERE id = ?", session)  # as seeded
        routes = self.switches.setdefault((hermes.name, session), [])
        routes += [((model, mode), recorded)] if routes[-1:] != [((model, mode), recorded)] else []
        # Routes that alternate between two syncs keep their tokens, but can swap days.
        self.days_unknown |= len(routes) > 2 or (len(routes) > 1 and self.has_loose_usage(hermes, session))
        self.spend(hermes, session, model=model, mode=mode, usage_row=recorded)

    def is_recovered(self, hermes, session):
        return bool(hermes.sql("SELECT 1 FROM sessions WHERE id = ? AND source = 'recovered'", session))

    def has_loose_usage(self, hermes, session):
        if not all(recorded for _, recorded in self.switches[hermes.name, session]):
            return True
        seeds = "SELECT 1 FROM session_model_usage JOIN sessions ON id = session_id AND first_seen = started_at"
        return hermes.shape != "sessions-only" and bool(hermes.sql(f"{seeds} WHERE id = ?", session))

    def new_profile(self):
        name = next(self.names)
        self.shapes[name] = self.dice.choice(("current", "current", "sessions-only"))
        self.calls(self.profile(name))

    def prune(self):
        self.sync()
        hermes = self.profile()
        for (session,) in hermes.sql("SELECT id FROM sessions"):
            if self.dice.random() < 0.5:
                hermes.delete(session)

    def back_up_hermes(self):
        hermes = self.profile()
        self.hermes_backups.append((hermes.name, hermes.shape, hermes.backup()))

    def restore_hermes(self):
        name, shape, copy = self.dice.choice(self.hermes_backups or [(None, None, None)])
        if name in self.shapes and self.now >= self.latest:
            self.sync()
            self.back_up_hermes()
            self.profile(name).restore(copy)
            self.shapes[name], self.tangled = shape, True
            self.sync()

    def rename(self):
        old, new = self.dice.choice(sorted(self.shapes)), next(self.names)
        if old != "default":
            if self.tangled:
                self.sync()
            (self.m.root / "profiles" / old).rename(self.m.root / "profiles" / new)
            self.shapes[new] = self.shapes.pop(old)
            self.switches = {(new if name == old else name, s): seen for (name, s), seen in self.switches.items()}
            if self.tangled:
                self.sync()

    def copy(self):
        """A copy, which follows its original for a while before the two go their own ways."""
        original, name = self.profile(), next(self.names)
        if self.now < self.latest:
            return
        if self.tangled:
            self.sync()
        self.shapes[name] = original.shape
        for turn in range(self.dice.randint(1, 3)):
            if turn:
                self.calls(original)
            synced = turn and (self.tangled or self.dice.random() < 0.5)
            if synced:
                self.sync()
            self.profile(name).restore(original.backup())
            if self.dice.random() < 0.5:
                self.calls(original, auxiliary=synced or not turn)
            self.sync()
        self.tangled = True

    def move_session(self):
        """To another profile, with or without its usage rows. The original may stay."""
        source, target = self.profile(), self.profile()
        sessions = {*source.sql("SELECT id FROM sessions")} - {*target.sql("SELECT id FROM sessions")}
        if not sessions or self.now < self.latest:
            return
        (session,), usage_rows = self.dice.choice(sorted(sessions)), self.dice.random() < 0.5
        usage_rows &= source.shape == target.shape != "sessions-only"
        if self.tangled or not usage_rows or self.dice.random() < 0.5:
            self.sync()
        self.log.append(f"  {session} from {source.name} to {target.name}, rows: {usage_rows}")
        self.days_unknown |= not usage_rows and self.is_recovered(source, session)
        target.take(session, source, usage_rows)
        if self.dice.random() < 0.5:
            source.delete(session)
        self.sync()
        self.tangled = True

    def compact(self):
        hermes = self.profile()
        for (session,) in hermes.sql("SELECT id FROM sessions WHERE message_count >= 4"):  # one copy looks like a call
            self.wait(1)
            hermes.compact(session, self.now)

    def end_sessions(self):
        self.profile().sql("UPDATE sessions SET ended_at = ?", self.now)

    def migrate(self):
        hermes = self.profile()
        if hermes.shape == "sessions-only":
            hermes.migrate()
            self.shapes[hermes.name] = hermes.shape
        elif hermes.shape == "current":  # seeded again, under another key
            hermes.sql("UPDATE sessions SET billing_mode = ?", next(self.names))
            self.sync()
            hermes.migrate()

    def caught_mid_migration(self):
        hermes = self.profile()
        if hermes.shape != "sessions-only":
            aside = self.dice.choice(("session_model_usage_v21", "unreadable"))
            if aside == "unreadable":
                self.sync()
            hermes.sql(f"ALTER TABLE session_model_usage RENAME TO {aside}")
            self.sync()
            hermes.sql(f"ALTER TABLE {aside} RENAME TO session_model_usage")
            if self.tangled:
                self.sync()

    def recover(self):
        hermes = self.profile()
        if hermes.shape != "sessions-only" and self.now >= self.latest:
            self.sync()
            counted = "SELECT TOTAL(api_call_count) FROM session_model_usage WHERE session_id = id"
            counted += f" AND first_seen != started_at AND model != '{HELPER}'"
            self.days_unknown |= bool(hermes.sql(f"SELECT 1 FROM sessions WHERE api_call_count > ({counted})"))
            hermes.recover(keep_counters=self.recovery_keeps_counters)
            self.tangled = True

    def clock_steps_back(self):
        self.sync()
        if not self.inherited:
            self.now -= self.dice.choice((30, 4000, 2 * DAY)) + 0.25  # so that no two sessions start at one moment
            self.days_unknown = True

    def remote_calls(self):
        self.vps.truth = self.m.truth
        self.spend(self.vps.hermes(), self.dice.choice(("there", "api-1234")))
        self.exports.append(self.m.home / next(self.names))
        assert self.vps.perform_checked("--export", self.exports[-1]).code == 0
        order = [self.dice.choice(self.exports), self.exports[-1]]
        self.dice.shuffle(order)
        self.sync(*(f"--import={export}" for export in order))

    # CC Switch

    def rollup(self):
        day = date.fromtimestamp(self.now - 29 * DAY)
        self.m.dashboard.rollup(datetime(day.year, day.month, day.day).timestamp())

    def back_up_dashboard(self):
        self.dashboard_backups.append(self.m.dashboard.backup())

    def restore_dashboard(self):
        if self.dashboard_backups:
            self.m.dashboard.restore(self.dice.choice(self.dashboard_backups))
            self.dashboard_backups.clear()

    def lose_rows(self):
        dashboard, kind = self.m.dashboard, self.dice.randrange(3)
        if self.inherited:
            return
        self.sync()
        if kind == 0:
            dashboard.sql(f"DELETE FROM proxy_request_logs WHERE {OURS} AND rowid % 3 = 0")
        elif kind == 1:
            dashboard.sql("DELETE FROM usage_daily_rollups")
        else:
            dashboard.path.unlink()
            Dashboard(dashboard.path)
        self.sync()
        self.dashboard_backups.clear()

    # The sync and its ledger

    def killed(self):
        left, query = [self.dice.randrange(3)], hermes_usage_sync.Database.query

        def dying(database, sql, values=()):
            left[0] -= sql == "COMMIT"
            if left[0] < 0:
                raise Killed
            return query(database, sql, values)

        with mock.patch.object(hermes_usage_sync.Database, "query", dying):
            try:
                self.run()
            except Killed:
                self.log.append("  died")

    def look(self):
        self.run(self.dice.choice(("--check", "--dry-run")))

    def reconciled(self):
        self.sync()
        self.run("--report")

    def back_up_ledger(self):
        self.sync()
        self.ledger_backups.append(self.m.ledger.read_bytes())

    def lose_ledger(self):
        if self.now < self.latest or not self.per_call:
            return
        self.sync()
        if self.ledger_backups and not self.tangled and self.dice.random() < 0.5:
            self.m.ledger.write_bytes(self.dice.choice(self.ledger_backups))
        else:
            self.m.ledger.unlink()
        self.run(code=(0, 40))
        self.check()
        self.sync("--adopt", *(f"--import={export}" for export in self.exports[-1:]))
        self.inherited = self.forgetful = True
        for backups in (self.hermes_backups, self.dashboard_backups, self.ledger_backups):
            backups.clear()

    def purge(self):
        self.sync()
        if self.run("--purge", code=(0, 40) if self.forgetful else 0).code == 0:
            assert self.m.dashboard.totals().requests == 0
            self.days_unknown |= self.forgetful
            self.inherited = False
            self.dashboard_backups.clear()
            self.ledger_backups.clear()
        self.sync()

    def live(self, length=30):
        often = [self.calls] * 12 + [self.wait] * 4 + [self.sync] * 3 + [self.rollup, self.killed] * 2
        rare = [
            self.new_profile, self.prune, self.back_up_hermes, self.restore_hermes, self.rename, self.copy,
            self.migrate, self.caught_mid_migration, self.recover, self.clock_steps_back, self.remote_calls,
            self.back_up_dashboard, self.restore_dashboard, self.lose_rows, self.look, self.reconciled,
            self.back_up_ledger, self.lose_ledger, self.purge, self.move_session, self.compact, self.end_sessions,
        ]  # fmt: skip
        events = often + self.dice.sample(rare, 10) * 2
        with mock.patch("time.time", lambda: self.now), mock.patch("time.sleep"):
            for event in [*self.dice.choices(events, k=length), self.reconciled]:
                self.log.append(event.__name__)
                event()


def live(seed):
    home = tempfile.mkdtemp()
    life = Life(seed, home)
    try:
        with mock.patch.object(hermes_usage_sync, "LONG_DELIVERY", 0 if seed % 3 == 2 else 10**6):
            life.live()
    except AssertionError as error:
        raise AssertionError("\n".join([f"seed {seed}:", *life.log, str(error)])) from error
    finally:
        shutil.rmtree(home, ignore_errors=True)


class Lives(unittest.TestCase):
    def test_the_dashboard_shows_the_true_calls_after_every_sync(self):
        for seed in (*range(50), 2731):
            with self.subTest(seed=seed):
                live(seed)


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], 0][:2])
    failed, started = [], time.monotonic()
    for seed in range(first, first + count):
        try:
            live(seed)
        except AssertionError as error:
            failed.append(seed)
            print(error, end="\n\n", flush=True)
    print(f"{count - len(failed)} of {count} lives exact in {time.monotonic() - started:.0f} s; failed: {failed}")
    sys.exit(bool(failed))
