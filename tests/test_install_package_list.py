"""pyproject.toml, against the files that are there."""

import sys
import unittest

from world import PROJECT

TOOLS = PROJECT / "tools"


@unittest.skipIf(sys.version_info < (3, 11), "needs tomllib")
class PackageList(unittest.TestCase):
    def test_a_wheel_gets_every_file_of_the_tools(self):
        import tomllib

        listed = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
        packed = set()
        for package in listed["packages"]:
            folder = TOOLS.joinpath(*package.split(".")[1:])
            for pattern in ("*.py", *listed["package-data"].get(package, ())):
                packed.update(folder.glob(pattern))
        files = {path for path in TOOLS.rglob("[!.]*") if path.is_file() and path.suffix != ".pyc"}
        self.assertEqual(files - packed, set())
