"""`python -m gsmrig` runs the binary, for environments whose scripts are not on PATH."""

import os
import sys

from gsmrig._binary import find_binary

os.execv(find_binary(), ["gsmrig", *sys.argv[1:]])
