"""What release 2.0.0 stored and delivered goes on."""

import json
import os
import shutil
import time
from pathlib import Path

import released
from released import FIXTURES, JOB, ONE_SHOTS, PRICED, START, SYNCED, UNNAMED_JOB
from sync_world import ScriptTest, accounts_of, chat, costs_by_session, in_ledger, request_ids, stored_by
from world import DAY, OURS, Database, noon

DELIVERED = {session: delivered for session, (_, delivered, _) in PRICED.items()}
TRUE = {session: true for session, (_, _, true) in PRICED.items()}


class Migration(ScriptTest):
    def setUp(self):
        super().setUp()
        self.vps = released.restore(self.m)
        self.copy = Path(f"{self.m.ledger}.format-1.bak")

    def priced(self):
        return {session: cost for session, cost in costs_by_session(self.m).items() if session in PRICED}

    def dated_backups(self):
        return list(self.m.dashboard.path.parent.glob("*.[0-9]*.bak"))

    def assert_rows_are_calls_since(self, moment):
        def marks_of(calls):
            return [(int(call.at), call.tokens, call.latency) for call in calls if call.at > moment]

        self.m.run_checked()
        self.assertEqual(marks_of(self.m.dashboard.calls()), marks_of(self.m.truth))

    def test_the_ledger_opens_whole(self):
        m = self.m
        self.assertEqual(m.json_checked()["inserted"], 0)
        m.assert_agrees()
        self.assertEqual(in_ledger(m, "PRAGMA user_version"), [(2,)])
        differences = self.assert_reconciled()["differences"]
        self.assertEqual([differences[name]["calls"] for name in ("baseline", "proxy")], [-3, -2])
        self.assertEqual(m.json_checked("--backfill")["inserted"], 3)

    def test_sessions_go_on_where_they_were(self):
        h = self.m.hermes(logs="0.19")
        chat(h, "chat", 3, noon(2))
        h.call("before the baseline", 2, at=noon(1) + 0.5)
        self.assert_rows_are_calls_since(noon(3))
        self.m.assert_agrees()

    def test_looking_leaves_format_1_as_it_is(self):
        m = self.m
        m.hermes().call("chat", 2)
        before = m.ledger.read_bytes(), m.dashboard.fingerprint()
        self.assertEqual(m.json_checked("--dry-run")["planned"], 2)
        for args in (["--check"], ["--report"], ["--export", m.home / "export"]):
            m.run_checked(*args)
        for mode in ("--reprice", "--purge", "--adopt", "--backfill"):
            m.run_checked(mode, "--dry-run")
        self.assertEqual((m.ledger.read_bytes(), m.dashboard.fingerprint()), before)
        self.assertEqual((list(m.state.iterdir()), self.dated_backups()), ([m.ledger], []))

    def test_a_copy_of_format_1_is_kept_beside_it(self):
        m = self.m
        m.ledger.chmod(0o600)
        with Database(m.ledger).open() as db:
            before = list(db.iterdump())
        for _ in range(2):
            m.hermes().call("chat", 2)
            m.sync_checked()
            with Database(self.copy).open() as db:
                self.assertEqual((list(db.iterdump()), db.execute("PRAGMA user_version").fetchone()), (before, (1,)))
        self.assertEqual(self.copy.stat().st_mode, m.ledger.stat().st_mode)

    def test_rows_keep_their_ids_also_when_they_are_refilled(self):
        m, before = self.m, request_ids(self.m)
        m.sync_checked()
        self.assertEqual(request_ids(m), before)
        m.dashboard.sql(f"DELETE FROM proxy_request_logs WHERE {OURS}")
        m.sync_checked()
        self.assertEqual(request_ids(m), before)

    def test_wrong_costs_are_mended_once_after_a_backup(self):
        m = self.m
        self.assertEqual(self.priced(), DELIVERED)
        self.assertIn("-$0.065", m.run_checked().stdout)
        self.assertEqual(self.priced(), TRUE)
        (backup,) = self.dated_backups()
        cost = Database(backup).sql("SELECT TOTAL(total_cost_usd) FROM proxy_request_logs WHERE session_id = 'stale'")
        self.assertEqual(cost, [(0.435,)])
        m.write_prices({"model": "gpt-5.5", "input": 9, "output": 9, "cache_read": 9})
        self.assertNotIn("$", m.run_checked().stdout)
        self.assertEqual((self.priced(), self.dated_backups()), (TRUE, [backup]))

    def test_rolled_up_days_are_mended_too(self):
        self.m.dashboard.rollup()
        self.m.sync_checked()
        self.assert_reconciled()

    def test_the_catalogue_replaces_no_cost_that_may_have_been_the_providers(self):
        self.m.catalogue(at=START)
        self.m.run_checked()
        self.assertEqual(self.priced(), TRUE)

    def test_the_costs_are_still_mended_when_a_view_or_a_failed_sync_migrated_first(self):
        m = self.m
        with accounts_of(m):
            pass
        self.assertTrue(self.copy.exists())
        m.run_checked("--book")
        m.run_checked("--cc-switch-db", m.home / "absent.db", code=20)
        self.assertEqual(self.priced(), DELIVERED)
        m.sync_checked()

    def test_a_plan_is_recovered_from_a_profile_that_is_unreadable_at_first(self):
        m, h = self.m, self.m.hermes()
        content = h.path.read_bytes()
        h.path.write_bytes(b"garbage " * 1000)
        m.run_checked(code=11)
        h.path.write_bytes(content)
        m.run_checked()
        m.sync_checked("--reprice")

    def test_a_plan_is_recovered_from_a_profile_that_has_moved(self):
        m = self.m
        m.root.rename(m.home / "moved")
        m.run_checked(HERMES_HOME=str(m.home / "moved"))
        self.assertEqual(self.priced(), TRUE)

    def test_cron_history_is_carried_over_without_a_name_that_may_be_a_prompt(self):
        m = self.m
        m.run_checked()
        self.assertEqual(dict(in_ledger(m, "SELECT job, name FROM jobs WHERE name > ''")), {JOB: "Digest"})
        runs = in_ledger(m, "SELECT job, status FROM executions ORDER BY claimed_at")
        self.assertEqual(runs, [(JOB, "completed"), (JOB, "failed"), (UNNAMED_JOB, "completed")])
        self.copy.unlink()
        self.assertFalse(b"about my loans" in stored_by(m))

    def test_a_format_1_export_is_read_and_its_server_can_upgrade(self):
        m, vps, export = self.m, self.vps, self.m.home / "export"
        m.sync_checked("--import", FIXTURES / "export.json")
        vps.hermes().call("there", 2, at=noon(2))
        m.sync_checked("--import", vps.export_as("vps", export))
        m.sync_checked("--import", FIXTURES / "export.json")
        vps.hermes().call("there", 1, at=noon(1))
        m.sync_checked("--import", vps.export_as("vps", export))

    def test_a_format_1_export_is_as_old_as_its_file(self):
        m, export = self.m, self.m.home / "export"
        shutil.copyfile(FIXTURES / "export.json", export)
        for days, code in ((0, 0), (3, 42), (1, 0)):
            os.utime(export, (time.time() - days * DAY,) * 2)
            m.sync_checked("--import", export)
            m.run_checked("--check", code=code)

    def test_a_server_on_2_0_0_goes_on_after_its_clone_took_its_place(self):
        m, export = self.m, self.m.home / "export"
        m.sync_checked("--import", self.vps.export_as("clone", export))
        document = json.loads((FIXTURES / "export.json").read_text("ascii"))
        sessions = document["profiles"][0]["sessions"]
        sessions.append({**sessions[0], "id": "later"})
        export.write_text(released.sealed(document), "ascii")
        self.assertEqual([m.json_checked("--import", export)["inserted"] for _ in range(2)], [3, 0])

    def test_a_format_1_export_is_read_by_a_new_ledger_as_powershell_saves_it(self):
        text = (FIXTURES / "export.json").read_text("ascii")
        for encoding in ("ascii", "utf-8-sig", "utf-16"):
            m = self.another_machine()
            released.on_the_server(m.server())
            (m.home / "saved").write_bytes(text.replace("\n", "\r\n").encode(encoding))
            m.sync_checked("--import", m.home / "saved")

    def test_a_damaged_format_1_export_is_refused(self):
        m, text = self.m, (FIXTURES / "export.json").read_text("ascii")
        wrong_types = released.sealed({**json.loads(text), "profiles": [{"name": 1, "sessions": [[]]}]})
        for content in (text.replace("3003", "3004"), text[:-9], wrong_types):
            (m.home / "wrong.export").write_text(content)
            self.assertIn("wrong.export", m.json_checked("--import", m.home / "wrong.export", code=11)["error"])
        m.assert_agrees()

    def test_the_call_log_is_read(self):
        m, h = self.m, self.m.hermes()
        for at, tokens, latency in ONE_SHOTS:
            h.call("one shot", at=at + 0.004, tokens=tokens)
            m.truth[-1] = m.truth[-1]._replace(latency=latency)
        h.call_log_path.parent.mkdir(parents=True)
        shutil.copyfile(FIXTURES / "calls.jsonl", h.call_log_path)
        self.assert_rows_are_calls_since(SYNCED)
        self.assertEqual(m.dashboard.failures(), [(503, "InternalServerError")])
