"""Finding the rows that the dashboard has lost, and naming its backups."""

import random

from rule_cases import T, TableTest

import hermes_usage_sync as sync


class Delivery(TableTest):
    def test_where_consecutive_rows_make_up_what_is_missing(self):
        def start(tokens, count, missing):
            return sync.start_of_run(lambda: ((amount, 0, 0, 0) for amount in tokens), sync.Usage(count, missing))

        self.assert_cases(
            start,
            ("the last rows", [1, 2, 4, 8], 2, 12, 2),
            ("the first rows", [1, 2, 4, 8], 2, 3, 0),
            ("all rows", [1, 2, 4, 8], 4, 15, 0),
            ("the last where that fits, as after a restore", [1, 2, 1, 2], 2, 3, 2),
            ("else the first", [8, 1, 2, 1, 4], 2, 3, 1),
            ("not consecutive", [1, 2, 4, 8], 2, 9, None),
            ("the tokens of another number of rows", [1, 2, 4, 8], 2, 1, None),
            ("more rows than there are", [1, 2], 3, 3, None),
        )

    def test_the_three_backups_made_last_stay_whatever_the_clock_does(self):
        dice, mine = random.Random(1), {"db.bak", "db.20200101-000000.1 - Copy.bak", "dbx20200101-000000.1.bak"}
        folder, made = set(mine), []
        for _ in range(30):
            name, displaced = sync.next_backup("db", sorted(folder), T + dice.choice((0, 0, 1, -1, 3600, -(10**7))))
            self.assertNotIn(name, folder)
            made.append(name)
            folder = folder.difference(displaced) | {name}
            self.assertEqual(folder, mine.union(made[-3:]))
