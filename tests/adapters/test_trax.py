import subprocess

import numpy as np
from helpers import JAXTRACK, make_translating_sequence, write_images


def test_exchange_over_trax(tmp_path):
    sequence = make_translating_sequence(frame_count=3)
    write_images(tmp_path, sequence.frames.images)
    first, *later = (f'"file://{path}"' for path in sorted(tmp_path.iterdir()))
    script = ['initialize "20,16,43,16,43,35,20,35"', f"frame {first}", *(f"frame {path}" for path in later), "quit"]
    requests = "".join(f"@@TRAX:{line}\n" for line in script)
    done = subprocess.run(
        [JAXTRACK, "trax", "--tracker", "wisard"], input=requests, capture_output=True, text=True, check=True
    )
    replies = [line.split('"') for line in done.stdout.splitlines() if line.startswith("@@TRAX:state")]
    np.testing.assert_array_equal([np.array(reply[1].split(","), float) for reply in replies], sequence.boxes)
    assert all(reply[3].startswith("confidence=") for reply in replies)


def test_startup_error_is_reported(cli, tmp_path):
    assert "no such weights" in cli.error("trax", "--weights", tmp_path / "missing")
