"""The counts on which CI's check for host-dependent loops rests."""

import runpy
from pathlib import Path

analyze_hlo = runpy.run_path(Path(__file__).parents[2] / "experiments" / "hlo_analysis.py")["analyze_hlo"]

PROGRAM = """
%inner (p: f32[4]) -> f32[4] {
  ROOT %a = bf16[2,3]{1,0} fusion(%p), kind=kLoop, calls=%fused
}

%step (p: f32[4]) -> f32[4] {
  %b = (f32[4]{0}, s8[1000]{0}) custom-call(%p), custom_call_target="__cublas$gemm"
  %c = f32[4]{0} while(%b), condition=%test, body=%inner, backend_config={"known_trip_count":{"n":"3"}}
  %d = f32[4]{0} while(%c), condition=%test, body=%inner
  ROOT %e = f32[4]{0} conditional(%i, %d, %d), branch_computations={%inner, %inner}
}

ENTRY %main (p: f32[4]) -> f32[4] {
  %f = pred[8]{0} copy(%p)
  ROOT %g = f32[4]{0} while(%p), condition=%test, body=%step, backend_config={"known_trip_count":{"n":"32"}}
}
"""


def test_counts_of_one_scan_step():
    counts = analyze_hlo(PROGRAM, scan_length=32)
    assert counts._asdict() == {"kernels": 7, "bytes_written": 16 + 6 * 12, "fixed_loops": 1, "host_dependent": 2}


def test_counts_of_a_whole_program():
    assert analyze_hlo(PROGRAM)[:2] == (1 + 32 * 7, 8 + 32 * 88)
