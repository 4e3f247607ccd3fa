"""Every sync copies cron history into the ledger, from this machine and from others."""

import json
import shutil

from sync_world import ScriptTest, accounts_of, in_ledger, stored_by
from world import SECRET, noon

PROMPT = f"Read {SECRET} and write to me about what is in it today"


class Cron(ScriptTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()

    def names(self):
        return dict(in_ledger(self.m, "SELECT job, name FROM jobs WHERE name > ''"))

    def executions(self):
        select = "SELECT profile, job, status FROM executions JOIN files ON files.id = file ORDER BY claimed_at"
        return in_ledger(self.m, select)

    def test_history_outlives_hermes_files(self):
        h = self.h
        h.write_jobs(a="每日摘要")
        h.execute("a", noon(3), "failed")
        self.m.run_checked()
        h.executions().sql("DELETE FROM executions")
        h.execute("a", noon(2))
        self.m.run_checked()
        shutil.rmtree(h.home / "cron")
        self.m.run_checked()
        self.assertEqual(self.executions(), [("default", "a", "failed"), ("default", "a", "completed")])
        self.assertEqual(
            in_ledger(self.m, "SELECT MIN(claimed_at), MIN(finished_at) FROM executions"), [(noon(3), noon(3) + 30)]
        )
        self.assertEqual(self.names(), {"a": "每日摘要"})
        self.assertNotIn(SECRET.encode(), stored_by(self.m))

    def test_only_an_execution_that_changed_gets_a_new_number(self):
        self.h.execute("a", noon(3))
        self.h.execute("b", noon(2), "running")
        self.m.run_checked()
        ((seen,),) = in_ledger(self.m, "SELECT MAX(number) FROM executions")
        self.h.execute("b", noon(2), "failed")
        self.m.run_checked()
        self.assertEqual(
            in_ledger(self.m, "SELECT job, status FROM executions WHERE number > ?", seen), [("b", "failed")]
        )
        self.assertEqual(len(self.executions()), 2)

    def test_a_profile_without_a_database_has_its_history(self):
        scripts = self.m.hermes("scripts")
        scripts.execute("a", noon(2))
        scripts.path.unlink()
        self.m.run_checked()
        self.assertEqual(self.executions(), [("scripts", "a", "completed")])

    def test_history_crosses_machines_and_an_old_export_does_not_undo_it(self):
        m, vps = self.m, self.m.server()
        h = vps.hermes("bots")
        for number, (name, status) in enumerate((("Old name", "running"), ("New name", "failed"))):
            h.write_jobs(a=name, unnamed={"name": PROMPT[:50], "prompt": PROMPT})
            h.execute("a", noon(3), status)
            export = vps.export_as("vps", m.home / str(number), noon(2) + number)
            self.assertNotIn(SECRET, export.read_text())
        for number in (0, 1, 0):
            m.run_checked("--import", m.home / str(number))
        self.assertEqual((self.executions(), self.names()), ([("vps/bots", "a", "failed")], {"a": "New name"}))

    def test_a_name_that_is_or_was_a_prompt_is_not_kept(self):
        short = f"Say {SECRET}"
        edited = {"cut": {"name": PROMPT[:50]}, "trimmed": {"name": PROMPT[:49]}, "named": {"name": "n" * 48}}
        for prompt in (short, "Something else"):
            self.h.write_jobs(short={"name": short, "prompt": prompt}, **edited)
            self.m.run_checked()
            self.assertEqual(self.names(), {"named": "n" * 48})
            self.assertNotIn(SECRET.encode(), stored_by(self.m))
        self.h.write_jobs(short="A real name")
        self.m.run_checked()
        self.assertEqual(self.names()["short"], "A real name")

    def test_jobs_keyed_by_id_are_read(self):
        self.h.write_jobs()
        jobs = {"a": {"name": "Digest"}, "b": {"id": "b", "name": "Backup"}, "c": 7}
        (self.h.home / "cron/jobs.json").write_text(json.dumps({"jobs": jobs}))
        self.m.run_checked()
        self.assertEqual(self.names(), {"a": "Digest", "b": "Backup"})

    def test_damaged_cron_files_are_named_and_stop_nothing(self):
        m, h = self.m, self.h
        h.write_jobs(a="Digest")
        m.run_checked()
        for name, content in (
            ("jobs.json", "[" * 100_000),
            ("jobs.json", '{"jobs'),
            ("executions.db", "garbage " * 999),
        ):
            with self.subTest(content[:9]):
                (h.home / "cron" / name).write_text(content)
                h.call("chat")
                m.sync_checked()
                m.run_checked("--export", "-")
                with accounts_of(m) as accounts:
                    self.assertIn(name, " ".join(accounts.cron_problems))
        self.assertEqual(self.names(), {"a": "Digest"})
