"""This module runs the command as `python -m extforge`."""

import sys

from extforge.cli.main import main

sys.exit(main())
