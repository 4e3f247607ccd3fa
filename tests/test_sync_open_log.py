"""Windows lets Hermes rename a log that we have open only if we opened it in a certain way."""

from world import MachineTest

from hermes_usage_sync import open_log


class OpenLog(MachineTest):
    def test_hermes_can_rotate_it_and_we_read_on(self):
        hermes = self.m.hermes()
        hermes.rotate_log()
        content = b"before\x1a\r\nafter\r\n"  # in text mode, Windows would stop at the first and drop each \r
        hermes.log_path.write_bytes(content)
        with open_log(str(hermes.log_path)) as log:
            hermes.rotate_log()
            self.assertEqual((log.read(), hermes.log_path.read_bytes()), (content, b""))

    def test_one_that_has_just_gone_is_an_ordinary_error(self):
        with self.assertRaises(OSError):
            open_log(str(self.m.home / "agent.log"))
