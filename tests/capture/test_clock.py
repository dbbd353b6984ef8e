from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatlight.capture.clock import ClockMap, unwrapped


@given(st.lists(st.integers(0, 2**32 - 1), max_size=20))
def test_a_counter_is_continued_through_any_number_of_wraps(steps):
    counts = np.cumsum([0, *steps], dtype=np.int64).tolist()
    assert [unwrapped(count % 2**32, last) for last, count in pairwise(counts)] == counts[1:]


@pytest.mark.parametrize("drift_ppm", [-300, 0, 80])
def test_drift_is_found_through_delays_that_are_only_ever_late(drift_ppm):
    rng = np.random.default_rng(0)
    clock, errors_ms = ClockMap(), []
    for host_ns in range(0, 200 * 10**9, 33_333_333):
        device_ns = 17 * 10**17 + round(host_ns * (1 + drift_ppm / 1e6))
        delay_ns = rng.exponential(3e6) + (rng.random() < 0.01) * 300e6
        clock.observe(device_ns, host_ns + round(delay_ns))
        errors_ms.append((clock.host_time_ns(device_ns) - host_ns) / 1e6)
    assert np.abs(errors_ms[150:]).max() < 1
    second_ns = clock.host_time_ns(device_ns + 10**9) - clock.host_time_ns(device_ns)
    assert (1e9 / second_ns - 1) * 1e6 == pytest.approx(drift_ppm, abs=5)


@pytest.mark.parametrize("jump_s", [-50, -0.2, 0.2, 50])
def test_a_jump_of_the_device_clock_is_followed(jump_s):
    clock = ClockMap()
    for host_ns in range(0, 11 * 10**9, 10**8):
        device_ns = 10**11 + host_ns + (round(jump_s * 1e9) if host_ns > 10**10 else 0)
        clock.observe(device_ns, host_ns)
    assert clock.host_time_ns(device_ns) == host_ns
