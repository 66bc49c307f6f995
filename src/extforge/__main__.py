import sys

from extforge.cli.main import main

sys.exit(main())
