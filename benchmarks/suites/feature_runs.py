"""`feature run` on a large repository, measured by crates/rowel/benches/unattended.rs."""

import subprocess

from harness import REPOSITORY_ROOT, Options


def run(_: Options) -> None:
    """Print the results for the checked-out source. A missed goal is printed as FAIL."""
    command = ["cargo", "bench", "--offline", "--quiet", "--bench", "unattended"]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=False)
    print()
