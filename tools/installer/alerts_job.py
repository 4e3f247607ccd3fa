"""What the alerts' job runs: `hermes-cost`, in the language of the chats of the profile in HERMES_HOME."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from hermes_cost.cli import main
    from hermes_cost.plugin.hermes_context import home, language_of

    os.environ["HERMES_USAGE_SYNC_LANG"] = language_of(home())
    sys.exit(main())
