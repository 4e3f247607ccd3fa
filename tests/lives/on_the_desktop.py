"""What happens to CC Switch's database, to the sync and to its ledger."""

from datetime import date, datetime
from unittest import mock

from world import DAY, OURS, Dashboard, Database

import hermes_usage_sync

from .in_hermes import calls


class Killed(BaseException):
    pass


def rollup(life):
    day = date.fromtimestamp(life.now - 29 * DAY)
    cutoff = datetime(day.year, day.month, day.day).timestamp()
    life.m.dashboard.sql("INSERT INTO rolled_up SELECT * FROM proxy_request_logs WHERE created_at < ?", cutoff)
    life.m.dashboard.rollup(cutoff)


def back_up_dashboard(life):
    life.dashboard_backups.append(life.m.dashboard.backup())


def restore_dashboard(life):
    if life.dashboard_backups:
        life.m.dashboard.restore(life.dice.choice(life.dashboard_backups))
        life.dashboard_backups.clear()


def lose_rows(life):
    if life.inherited:
        return
    life.sync()
    dashboard, lost = life.m.dashboard, life.dice.choice(("some rows", "the daily sums", "the file"))
    life.tell(lost)
    if lost == "some rows":
        dashboard.sql(f"DELETE FROM proxy_request_logs WHERE {OURS} AND rowid % 3 = 0")
    elif lost == "the daily sums":
        dashboard.sql("DELETE FROM usage_daily_rollups")
        dashboard.sql("DELETE FROM rolled_up")
    else:
        dashboard.path.unlink()
        Dashboard(dashboard.path)
        life.prepare_dashboard()
    life.sync()
    life.dashboard_backups.clear()


def killed(life):
    commits_left, query = life.dice.randrange(4), hermes_usage_sync.Database.query

    def dying(database, sql, *values):
        nonlocal commits_left
        commits_left -= sql == "COMMIT"
        if commits_left < 0:
            raise Killed
        return query(database, sql, *values)

    with mock.patch.object(hermes_usage_sync.Database, "query", dying):
        try:
            life.run()
        except Killed:
            life.tell("died")
    life.truth.offer(life.logs(), surely_read=False)


def dry_run(life):
    life.run("--dry-run")


def reconciled(life):
    life.sync()
    if life.careless:
        life.wait(DAY)
        life.sync()
    else:
        life.run("--report")
        life.run("--check")


def back_up_ledger(life):
    life.sync()
    life.ledger_backups.append(Database(life.m.ledger).backup())


def lose_ledger(life):
    """It is gone or out of date, the chats go on, and `--adopt` follows as advised."""
    if life.clock_is_behind or not life.truth.per_call:
        return
    life.sync()
    outdated = life.ledger_backups and not life.tangled and life.dice.random() < 0.5
    life.tell("out of date" if outdated else "gone")
    for path in life.m.state.glob(f"{life.m.ledger.name}*"):
        path.unlink()
    if outdated:
        life.m.ledger.write_bytes(life.dice.choice(life.ledger_backups))
    life.truth.forget(life.logs())
    for _ in range(0 if life.tangled else life.dice.randrange(3)):
        calls(life)
    if life.dice.random() < 0.5:
        unadopted_sync(life)
    life.sync("--adopt")
    life.inherited = life.forgetful = True
    for backups in (life.hermes_backups, life.dashboard_backups, life.ledger_backups):
        backups.clear()


def unadopted_sync(life):
    """It is refused, unless the ledger knows every row."""
    before = life.rows()
    code = life.run(code=None).code
    assert code == 0 or (code == 40 and life.rows() == before), f"exit {code}"


def purge(life):
    """It is refused if it would lose history, which only a lost ledger can cause."""
    life.sync()
    code = life.run("--purge", code=None).code
    assert code == 0 or (code == 40 and life.forgetful), f"exit {code}"
    if code == 0:
        assert life.m.dashboard.totals().requests == 0
        life.m.dashboard.sql("DELETE FROM rolled_up")
        life.truth.days_known &= not life.forgetful
        life.inherited = False
        life.dashboard_backups.clear()
        life.ledger_backups.clear()
    life.sync()


EVENTS = (
    back_up_dashboard, restore_dashboard, lose_rows, dry_run, reconciled, back_up_ledger, lose_ledger, lose_ledger,
    purge,
)  # fmt: skip
