import re
import subprocess
import sys
from pathlib import Path


def test_the_demo_moves_with_no_order_and_serves_every_renewal():
    demo = subprocess.run(
        [Path(sys.executable).with_name("certshift"), "demo", "acme"], capture_output=True, text=True, timeout=1800
    )
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "orders spent by the move: 0\norders spent by renewals: 4\nrenewals served: 4 of 4\n" in demo.stdout
    assert re.search(r"^certshift: 0 of [1-9][\d,]+ requests failed$", demo.stdout, re.MULTILINE)
