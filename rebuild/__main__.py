import sys

from rebuild.cli.main import main

sys.exit(main())
