"""Makes files look as if nobody had touched them for two months."""

import os
import time


def grow_old(*folders):
    then = time.time() - 60 * 86_400
    for folder in folders:
        for path in (folder, *folder.rglob("*")):
            os.utime(path, (then, then), follow_symlinks=False)
