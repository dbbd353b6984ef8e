"""The solvers beside a caller's own use of torch, and on a GPU as far as a CPU can tell."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from heatlight import decompose_frames
from heatlight.decompose import methods
from heatlight.decompose.default import model
from heatlight.decompose.devices import choose_device, using
from heatlight.decompose.table import DdipSettings, PaperSettings
from heatlight.errors import HeatlightError
from heatlight.workflows.video import watching
from tests.decompose.scenes import spotted_wall
from tests.video.clips import Clip, courtyard

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("encoder")]
BOTH = pytest.mark.parametrize("method", ["ddip", "ddip-paper"])


def solve(method="ddip", **options):
    brief = DdipSettings(steps=3) if method == "ddip" else PaperSettings(steps=2)
    pair = spotted_wall(size=(80, 64)).pair
    return methods.decompose_pair(
        pair, method=method, settings=brief, device="cpu", **options
    ).albedo


@BOTH
def test_off_the_cpu_one_thread_runs_each_layer_on_the_device(method, monkeypatch):
    """MPS needs one thread, and plain tensors to normalise.

    The meta device holds no values, but refuses tensors left on the CPU.
    """
    item = torch.Tensor.item
    monkeypatch.setattr(methods, "choose_device", lambda _: torch.device("meta"))
    monkeypatch.setattr(torch.Tensor, "item", lambda x: 0.0 if x.is_meta else item(x))
    monkeypatch.setattr(torch.Tensor, "cpu", lambda x: torch.ones(x.shape) if x.is_meta else x)
    seen = set()

    def note(module, inputs):
        if isinstance(module, torch.nn.Conv2d | torch.nn.BatchNorm2d):
            seen.add((threading.get_ident(), inputs[0].device.type))
            assert inputs[0].is_contiguous() or isinstance(module, torch.nn.Conv2d)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        solve(method)
    assert seen == {(threading.get_ident(), "meta")}


def test_a_device_s_path_through_torch_gives_the_cpu_s_stills_and_video(monkeypatch):
    def results(device):
        frames = decompose_frames(Clip(courtyard(1, 260)).pairs(3), refine=False, device=device)
        return [solve(), *(frame.albedo for frame in frames)]

    expected = results("cpu")
    for module in (methods, watching):  # only the plain CPU runs the export
        monkeypatch.setattr(module, "choose_device", lambda _: torch.device("cpu:0"))
    monkeypatch.setattr(model, "run_exported", None)
    for found, wanted in zip(results("cuda"), expected, strict=True):
        assert 0 < np.abs(found - wanted).mean() < 1e-3


@BOTH
def test_the_callers_torch_settings_do_not_change_the_result(method):
    expected = solve(method)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
            np.testing.assert_array_equal(solve(method), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_solvers_in_two_threads_take_turns():
    expected, order = solve(), []

    def run(name):
        return solve(progress=lambda *_: order.append(name))

    with ThreadPoolExecutor(2) as pool:
        for albedo in pool.map(run, "ab"):
            np.testing.assert_array_equal(albedo, expected)
    assert "".join(order) in ("aaabbb", "bbbaaa")


def test_an_interrupt_leaves_no_thread_and_no_lock_behind():
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        solve(progress=interrupt)
    assert set(threading.enumerate()) <= before
    with ThreadPoolExecutor(1) as pool:
        assert np.isfinite(pool.submit(solve).result()).all()


def test_a_gpu_whose_driver_is_too_old_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"


def test_a_full_gpu_is_named_and_the_callers_cuda_settings_come_back(monkeypatch):
    def settings():
        return torch.get_deterministic_debug_mode(), torch.backends.cudnn.benchmark

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    expected = pytest.raises(HeatlightError, match=r"out of memory\).*--device cpu")
    with expected, using(torch.device("cuda")):
        inside = settings()
        raise torch.cuda.OutOfMemoryError("CUDA out of memory\nSee the documentation")
    assert (inside, settings()) == ((1, False), (0, True))
