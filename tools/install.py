#!/usr/bin/env python3
"""Sets up, shows and removes the schedule, the plugin and the alerts. See --help, or docs/scheduling.md."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from installer.cli import main

    sys.exit(main())
