"""The accounting rules, each as a table of cases."""

import random
import unittest
from datetime import datetime, timezone

import world  # noqa: F401 (puts the project on the path)

import hermes_usage_sync as sync
from hermes_usage_sync import DOLLAR, NOTHING, Counter, Growth, Route, Session, Snapshot, Usage, Window

MAIN = Route("glm", "zai", "https://llm.example:443", "", False)
T = 1_800_000_000  # the start of a quarter hour
HERE, THERE = 1, 2


def calls(count):
    return Usage(count, 100 * count, 10 * count, 0, 0, 0, 1000 * count)


def counter(count, first=T + 1, last=T + 9, key=7, route=MAIN):
    return Counter(key, route, calls(count), first, last)


def snapshot(count, last, file=HERE, live=1):
    return Snapshot(7, T + 1, T + last, file, live, calls(count))


class Reading(unittest.TestCase):
    def test_only_the_origin_of_a_url_is_kept(self):
        for url, origin in {
            "https://API.example/v1/": "https://api.example:443",
            "http://user:pw@localhost:15721/v1?key=k": "http://localhost:15721",
            "http://[::1]:80/v1": "http://[::1]:80",
            "http://[::1]": "http://[::1]:80",
            "https://user:123/456@relay.example/v1": "",
            "https://user:pass#word@relay.example": "",
            "sk-a-key-in-the-wrong-field": "",
            "http://some prose here": "",
        }.items():
            self.assertEqual(sync.origin_of(url), origin, url)

    def test_counts_and_costs(self):
        for cells, usage in {
            (1, 2, 3, 4, 5, 1, 0.25, 0): Usage(1, 2, 3, 4, 5, 1, DOLLAR // 4),
            (1, 2, 3, 4, 5, 1, 0.25, 0.5): Usage(1, 2, 3, 4, 5, 1, DOLLAR // 2),
            (None, 2.0, None, None, None, None, None, None): Usage(0, 2),
            (1, 2, 3, 4, 5, 1, 1e179, b"x"): Usage(1, 2, 3, 4, 5, 1, 0),
            (10**6, 10**13, 0, 0, 0, 0, -1, 0): Usage(10**6, 10**13),
            (10**6 + 1, 0, 0, 0, 0, 0, 0, 0): None,
            (1, 10**13 + 1, 0, 0, 0, 0, 0, 0): None,
            (1, -1, 0, 0, 0, 0, 0, 0): None,
            (1, 0.5, 0, 0, 0, 0, 0, 0): None,
            (1, float("inf"), 0, 0, 0, 0, 0, 0): None,
        }.items():
            self.assertEqual(sync.usage_in(cells), usage, cells)

    def test_an_auxiliary_call_borrows_its_provider(self):
        plan = Route("gpt", "openai-codex", "https://plan.example:443", "", True)
        paid = Route("glm", "zai", "https://plan.example:443", "", False)
        lenders = [counter(1, last=T + 5, route=plan), counter(1, last=T + 9, route=paid)]
        for model, origin, provider in (
            ("gpt", plan.origin, "openai-codex"),  # the same model first
            ("mini", plan.origin, "zai"),  # then the latest
            ("gpt", "", "openai-codex"),
            ("mini", "", "auto"),
            ("gpt", "https://other.example:443", "auto"),
        ):
            route = sync.with_provider(Route(model, "auto", origin, "vision", False), lenders)
            self.assertEqual((route.provider, route.subscription), (provider, provider == "openai-codex"))
            self.assertEqual((route.model, route.task), (model, "vision"))

    def test_the_usage_of_a_session(self):
        seed, row = T, T + 1
        for own, rows, main_loop, rest in (
            (5, [(5, row)], [5], 0),
            (8, [(5, row)], [5], 3),
            (3, [(5, row)], [5], 0),
            (4, [], [], 4),
            (7, [(2, row), (7, seed)], [2, 5], 0),
            (7, [(5, seed), (2, row), (7, seed)], [5, 2, 0], 0),
            (3, [(5, seed)], [5], 0),
            (0, [(5, seed), (2, row)], [5, 2], 0),  # a recovered session has lost its own counters
        ):
            counters = [counter(count, first, key=key) for key, (count, first) in enumerate(rows, 1)]
            reading = sync.sort_out(Session("s", T, "", "", "", counter(own, key=0), counters), T)
            self.assertEqual([c.usage for c in reading.main_loop], list(map(calls, main_loop)), (own, rows))
            self.assertEqual((reading.rest, reading.total.usage), (calls(rest), calls(sum(main_loop) + rest)))

    def test_the_seeds_of_a_recovered_session(self):
        for case, true_start, rows, main_loop in (
            ("a second seed loses what the rows before it hold", T, [(2, T + 5), (7, T)], [2, 5]),
            ("the first seed stays whole", T, [(7, T), (2, T + 5)], [7, 2]),
            ("without the true start, the order shows the seed", None, [(2, T + 5), (7, T)], [2, 5]),
            ("with it, a route from after the clock stepped back is no seed", T, [(2, T + 5), (7, T - 60)], [2, 7]),
        ):
            counters = [counter(count, first, key=key) for key, (count, first) in enumerate(rows, 1)]
            session = Session("s", T + 1, "recovered", "", "", counter(0, key=0), counters)
            kept = sync.sort_out(session, true_start).main_loop
            self.assertEqual([c.usage for c in kept], list(map(calls, main_loop)), case)

    def test_a_seed_tells_which_session_a_recovered_copy_is(self):
        for case, start, seeds, known_start, known_seeds, same in (
            ("the copy is new", T + 1, [T], T, [], True),
            ("the original is new", T, [], T + 1, [T], True),
            ("another session", T + 1, [T + 2], T, [], False),
        ):
            session = Session("s", start, "", "", "", None, [counter(1, first) for first in seeds])
            known = sync.Known(1, "s", known_start, None, "", "", "", {})
            snapshots = [Snapshot(7, first, first, THERE, 1, calls(1)) for first in known_seeds]
            found = sync.same_session(session, [(known, snapshots)], HERE, lambda since: [])
            self.assertEqual(found, known if same else None, case)


class Booking(unittest.TestCase):
    def test_the_base_of_a_counter(self):
        restored = [snapshot(5, 5), snapshot(10, 10, live=0)]
        copied = [snapshot(5, 5), snapshot(10, 10, THERE)]
        for case, (count, last), history, exported, base in (
            ("ordinary", (8, 8), [snapshot(5, 5)], False, 5),
            ("renamed", (8, 8), [snapshot(5, 5, THERE, 0)], False, 5),
            ("an old copy", (3, 3), [snapshot(5, 5, THERE)], False, 3),
            ("back after a delete", (12, 12), restored[1:], False, 10),
            ("restored", (3, 3), [snapshot(5, 5)], False, 3),
            ("new calls after a restore", (8, 20), restored, False, 5),
            ("the restore undone", (10, 10), restored, False, 10),
            ("the restore half undone", (8, 8), restored, False, 8),
            ("a copy goes its own way", (8, 20), copied, False, 5),
            ("a copy refreshed", (10, 10), copied, False, 10),
            ("the clock stepped back", (8, 2), [snapshot(5, 5)], False, 5),
            ("an export", (8, 20), copied, True, 8),
            ("a newer export", (12, 20), copied, True, 10),
        ):
            self.assertEqual(sync.base_of(counter(count, last=T + last), history, HERE, exported), calls(base), case)

    def test_a_cost_that_went_missing_is_not_booked_again(self):
        costless = snapshot(5, 5)._replace(usage=Usage(*calls(5).counts))
        for history, base in (
            ([costless, snapshot(5, 5, live=0)], calls(5)),
            ([costless, snapshot(7, 7, THERE)], costless.usage),
            ([snapshot(0, 0), snapshot(7, 7, THERE)], NOTHING),
        ):
            self.assertEqual(sync.base_of(counter(8, last=T + 20), history, HERE, False), base)

    def test_main_loop_growth_stays_within_the_total(self):
        for grown, total, rest, booked in (
            ([3, 2], 5, 0, [3, 2]),
            ([5], 0, 0, [0]),  # moved from `sessions` into a row
            ([5], 2, 0, [2]),
            ([2], 5, 3, [2, 3]),
            ([2], 5, 0, [2]),
        ):
            growths = [Growth(counter(n, key=n), calls(n), None) for n in grown]
            reading = sync.Reading([], [], counter(9), calls(rest), set(), False, False)
            kept = sync.within_total(growths, Growth(counter(9), calls(total), None), reading, set())
            self.assertEqual([growth.usage.calls for growth in kept], booked, (grown, total))

    def test_the_last_call_is_not_a_copy(self):
        for times, count, last in (
            ([1, 9], 2, 9),
            ([1, 9, 20, 20.001], 2, 9),
            ([1, 1.001, 1.002], 3, 1.002),
            ([1, 50, 51], 2, 51),  # an answer without usage has a message too
            ([1, 1.001], 0, 1.001),
        ):
            self.assertEqual(sync.last_call_among(times, count), last, times)

    def test_placing_calls(self):
        def place(messages, *specs):
            growths = [
                Growth(counter(n, T + start, T + end), calls(n), after and T + after) for n, start, end, after in specs
            ]
            windows = [Window(T + start, T + end) for _, start, end, _ in specs]
            placed = sync.place_calls(growths, windows, lambda since: [T + m for m in messages if T + m > since])
            return [[round(moment - T) for moment in moments] for moments in placed]

        burst = [3000 + n / 1e6 for n in range(3)]
        for case, messages, specs, expected in (
            ("no messages", [], [(3, 0, 4000, None)], [[0, 2000, 4000]]),
            ("no messages, later growth", [], [(2, 1, 4001, 1)], [[2001, 4001]]),
            ("messages", [0.1, 50, 4000.1], [(3, 0, 4000, None)], [[0, 50, 4000]]),
            ("the last booked call's message", [1.1, 3900, 4000], [(2, 1, 4000, 1)], [[3900, 4000]]),
            ("compaction copies", [0, 50, *burst, 4000], [(3, 0, 4000, None)], [[0, 50, 4000]]),
            ("deleted messages", [3990, 4000], [(4, 0, 4000, None)], [[0, 3990, 4000, 4000]]),
            (
                "two routes",
                [0, 9, 1000, 2000, 4000],
                [(3, 0, 4000, None), (2, 1000, 2000, None)],
                [[0, 9, 4000], [1000, 2000]],
            ),
        ):
            self.assertEqual(place(messages, *specs), expected, case)

    def test_shares_add_up_exactly(self):
        dice = random.Random(1)
        for _ in range(300):
            usage = Usage(dice.randint(1, 40), *(dice.randrange(10 ** dice.randint(1, 13)) for _ in range(6)))
            moments = sorted(T + dice.uniform(0, 5000) for _ in range(usage.calls))
            entries = list(sync.by_quarter_hour(usage, moments))
            self.assertEqual(sync.total_of([Usage(*part) for _, _, part in entries]), usage)
            self.assertEqual([first // 900 for first, _, _ in entries], sorted({moment // 900 for moment in moments}))
            shares = sync.evenly(usage.input_tokens, usage.calls)
            self.assertEqual((len(shares), sum(shares)), (usage.calls, usage.input_tokens))
            self.assertLessEqual(max(shares) - min(shares), 1)


class Pricing(unittest.TestCase):
    def test_the_first_match_wins(self):
        rule = sync.parse_rule({"model": "mine", "input": 7, "output": 0, "cache_read": 0})
        free = sync.parse_rule({"model": "gift", "input": 0, "output": 0, "cache_read": 0})
        table = {model: (2 * DOLLAR, 0, 0, 0) for model in ("glm", "mine", "gift")}
        for route, cost, expected in (
            (MAIN._replace(subscription=True), 5, ("included 0", "included 0", "table 2")),
            (MAIN._replace(model="glm:FREE"), 5, ("included 0", "included 0", "table 2")),
            (MAIN._replace(model="MINE"), 5, ("user 7", "hermes 5", "user 7")),
            (MAIN._replace(model="gift"), 5, ("user 0", "hermes 5", "user 0")),
            (MAIN, 5, ("hermes 5", "hermes 5", "table 2")),
            (MAIN, 0, ("table 2", "hermes 0", "table 2")),
            (MAIN._replace(model="rare"), 0, ("unpriced 0", "hermes 0", "unpriced 0")),
        ):
            for source, label in zip(("auto", "hermes", "pricing"), expected):
                pricer = sync.Pricer(source, ([rule, free], None), lambda: table)
                price = pricer.price(route, Usage(1, 10**6, cost_nano=cost * DOLLAR), T)
                self.assertEqual(f"{price.source} {price.cost // DOLLAR}", label, (route, source))

    def test_peak_hours_may_cross_midnight(self):
        peak = {"utc": ["22:30-00:30"], "factor": 3}
        rule = sync.parse_rule({"model": "*", "input": 1, "output": 0, "cache_read": 0, "peak": peak})
        pricer = sync.Pricer("auto", ([rule], None), dict)
        for hour, minute, dollars in ((22, 29, 1), (22, 30, 3), (0, 29, 3), (0, 30, 1)):
            at = datetime(2026, 5, 5, hour, minute, tzinfo=timezone.utc).timestamp()
            self.assertEqual(pricer.price(MAIN, Usage(1, 10**6), at).cost, dollars * DOLLAR)

    def test_model_names_match_as_in_cc_switch(self):
        ids = [
            "claude-opus-9-1-20300101",
            "claude-opus-9",
            "gpt-9",
            "gpt-9-high",
            "gpt-9-mini-tts",
            "kimi-k9",
            "o3-pro",
        ]
        for name, match in {
            "OpenAI/GPT-9:nitro": "gpt-9",
            "gpt-9@high": "gpt-9-high",
            "gpt-9-low": "gpt-9",
            "gpt-9-2030-01-31": "gpt-9",
            "gpt-9-300131": "gpt-9",
            "gpt-9-mini": "gpt-9-mini-tts",
            "anthropic/claude-opus-9.1": "claude-opus-9-1-20300101",
            "us.anthropic.claude-opus-9-20300101-v1:0": "claude-opus-9",
            "claude-opus-9-thinking[1m]": "claude-opus-9",
            "claude-kimi-k9": "kimi-k9",
            "moonshot.kimi-k9": "kimi-k9",
            "claude-opus": None,
            "o3": None,
            "": None,
        }.items():
            self.assertEqual(sync.match_model(name, ids), match, name)


class LostRows(unittest.TestCase):
    def test_which_absent_rows_are_lost(self):
        def row(day, tokens):
            return sync.Row(f"{day}:{tokens}", "glm", "s", T + day * 86400, 200, tokens, 0, 0, 0, *"00000", "1.0")

        def sums(rows):
            return sync.total_of([row.usage for row in rows])

        rows = a, b, c, d, e = [row(0, 1), row(0, 2), row(1, 4), row(1, 8), row(9, 16)]
        for case, rolled_up, lost in (
            ("never inserted", [a, b, c, d], [e]),
            ("restored, then rolled up", [a, b, c], [d, e]),
            ("a day's sum lost", [c, d], [a, b, e]),
            ("scattered over days", [b, c], [a, d, e]),
            ("a new dashboard", [], rows),
        ):
            days = {r.day_and_model: sums([o for o in rolled_up if o.created_at == r.created_at]) for r in rolled_up}
            self.assertEqual(sync.lost_rows(rows, days, sums(lost)), lost, case)
        elsewhere = {(row(2, 0).day_and_model): sums([a, b, c])}  # rolled up in another time zone
        self.assertEqual(sync.lost_rows(rows, elsewhere, sums([d, e])), [d, e])
        self.assertEqual(sync.lost_rows(rows, elsewhere, sums([a, e])), [a, e])
        self.assertEqual(sync.lost_rows([a, c, b, d, e], elsewhere, sums([a, b, e])), [a, b, e])  # not in time's order
        self.assertIsNone(sync.lost_rows(rows, elsewhere, Usage(2, 19)))
        self.assertIsNone(sync.lost_rows(rows, {}, Usage(9, 31)))


class Backups(unittest.TestCase):
    def test_the_three_made_last_stay_whatever_the_clock_does(self):
        dice, mine = random.Random(1), {"db.bak", "db.20200101-000000.1 - Copy.bak", "dbx20200101-000000.1.bak"}
        folder, made = set(mine), []
        for _ in range(30):
            name, displaced = sync.next_backup("db", sorted(folder), T + dice.choice((0, 0, 1, -1, 3600, -(10**7))))
            self.assertNotIn(name, folder)
            made.append(name)
            folder = folder.difference(displaced) | {name}
            self.assertEqual(folder, mine.union(made[-3:]))
