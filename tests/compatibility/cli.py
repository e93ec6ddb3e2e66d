import os
import subprocess
import sys


def run_cli(*arguments, cwd=None, **environment):
    """Run `tonewise` in a subprocess and return its stdout."""
    command = [sys.executable, "-m", "tonewise", *map(str, arguments)]
    process = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout
