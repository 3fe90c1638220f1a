import ctypes
from types import SimpleNamespace

import pynvml
import pytest

from rebuild.cuda import gpus, releases
from rebuild.cuda.releases import Version
from rebuild.system import process
from tests.support import write

NEW = "--query-gpu=index,name,compute_cap,driver_version,pci.device_id"
OLD = "--query-gpu=index,name,driver_version,pci.device_id"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A machine with no nvidia-smi, no NVML and an empty kernel."""

    def absent(name):
        raise OSError(name)

    monkeypatch.setattr(gpus, "_ROOT", tmp_path)
    monkeypatch.setattr(ctypes, "CDLL", absent)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path


@pytest.fixture
def smi(root, fp):
    program = write(root / "bin/nvidia-smi", "", executable=True)

    def answer(query, *lines, status=0):
        command = [str(program), query, "--format=csv,noheader"]
        fp.register(command, stdout="".join(f"{line}\n" for line in lines), returncode=status)

    return answer


def cards(survey):
    return [(gpu.index, gpu.name, str(gpu.arch)) for gpu in survey.gpus]


def plug_in(root, slot, device, vendor="0x10de", kind="0x030200"):
    for name, text in {"device": device, "vendor": vendor, "class": kind}.items():
        write(root / "sys/bus/pci/devices" / slot / name, f"{text}\n")


def load_driver(root, models):
    for slot, model in models.items():
        write(root / f"proc/driver/nvidia/gpus/{slot}/information", f"Model: \t\t {model}\nIRQ: 9")
    banner = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  470.82.01  Wed Oct 27 21:21:55 2021"
    write(root / "proc/driver/nvidia/version", banner)


def test_mixed_cards(smi, root):
    smi(
        NEW,
        "0, NVIDIA GeForce GTX 1080, 6.1, 535.104.05, 0x1B8010DE",
        "1, NVIDIA GeForce GTX TITAN X, 5.2, 535.104.05, 0x17C210DE",
        "2, NVIDIA GeForce GTX 1080, 6.1, 535.104.05, 0x1B8010DE",
        "WARNING: infoROM is corrupted at gpu 0000:03:00.0",
    )
    write(root / "dev/nvidiactl", "")
    survey = gpus.detect_gpus()
    assert [str(arch) for arch in survey.archs] == ["5.2", "6.1"]
    assert (len(survey.gpus), survey.source, survey.driver) == (3, "nvidia-smi", "535.104.05")
    assert (survey.driver_cuda, survey.why_no_kernels) == (Version(12, 2), "")


def test_an_old_driver_is_asked_again_without_compute_cap(smi):
    smi(NEW, 'Field "compute_cap" is not a valid field to query.', status=2)
    smi(OLD, "0, Tesla K80, 470.82.01, 0x102D10DE", "1, GeForce GT 730, 470.82.01, 0x128710DE")
    survey = gpus.detect_gpus()
    assert cards(survey) == [(0, "Tesla K80", "3.7"), (1, "GeForce GT 730", "3.5")]
    assert (survey.driver_cuda, survey.problem) == (Version(11, 4), "")
    assert survey.why_no_kernels == "there is no /dev/nvidiactl here"


@pytest.mark.parametrize(
    ("row", "arch"),
    [
        ("NVIDIA A100-SXM4-40GB, [N/A], 550.54, 0x20B010DE", "8.0"),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb, [N/A], 550.54, [N/A]", "9.0"),
        ("Tesla K80, 8.6, 550.54, 0x102D10DE", "8.6"),
        ("NVIDIA Future, 14.0, 650.10, 0x900010DE", "14.0"),
        ("GeForce GT 730, [N/A], 550.54, [N/A]", "None"),
        ("[Unknown Error], [N/A], [N/A], [N/A]", "None"),
    ],
)
def test_fields_that_are_not_available(smi, row, arch):
    smi(NEW, f"0, {row}", "  MIG 1g.5gb Device 0: (UUID: MIG-c6d4f1ef)")
    assert cards(gpus.detect_gpus()) == [(0, row.split(",")[0], arch)]


def test_a_broken_driver_still_gives_its_cards(smi, root):
    smi(NEW, MISMATCH, "NVML library version: 535.104", status=18)
    load_driver(root, {"0000:3B:00.0": "Tesla V100-PCIE-16GB"})
    plug_in(root, "0000:3b:00.0", "0x1db4")
    survey = gpus.detect_gpus()
    assert cards(survey) == [(0, "Tesla V100-PCIE-16GB", "7.0")]
    assert survey.why_no_kernels == f"the driver does not work ({MISMATCH})"


def test_no_devices_is_no_fault(smi):
    smi(NEW, "No devices were found", status=6)
    assert gpus.detect_gpus() == gpus.GpuSurvey()
    assert gpus.GpuSurvey().why_no_kernels == "no GPU here"


def test_an_nvidia_smi_that_hangs(root, monkeypatch):
    write(root / "bin/nvidia-smi", "", executable=True)
    monkeypatch.setattr(process, "run", lambda *_, **__: process.Result(-9, timed_out=True))
    assert gpus.detect_gpus().problem == "nvidia-smi does not answer"


def test_proc_without_nvidia_smi(root):
    load_driver(root, {"0000:04:00.0": "Tesla K80", "0000:05:00.0": "Unknown"})
    plug_in(root, "0000:05:00.0", "0x1b06")
    survey = gpus.detect_gpus()
    assert cards(survey) == [(0, "Tesla K80", "3.7"), (1, "PCI device 10de:1b06", "6.1")]
    assert (survey.source, survey.driver, survey.driver_works) == ("/proc", "470.82.01", True)


def test_the_bus_without_a_driver(root):
    plug_in(root, "0000:01:00.0", "0x2204", kind="0x030000")
    plug_in(root, "0000:01:00.1", "0x1aef", kind="0x040300")
    plug_in(root, "0000:02:00.0", "0x2000", vendor="0x1a03", kind="0x030000")
    survey = gpus.detect_gpus()
    assert cards(survey) == [(0, "PCI device 10de:2204", "8.6")]
    assert survey.why_no_kernels == "the driver does not work (it is not loaded)"


@pytest.fixture
def nvml(monkeypatch):
    def capability(card):
        if card == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        return 8, 9

    calls = []
    functions = {
        "Init": lambda: calls.append("init"),
        "Shutdown": lambda: calls.append("shutdown"),
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": int,
        "DeviceGetName": ["NVIDIA L4", "Graphics Device"].__getitem__,
        "DeviceGetCudaComputeCapability": capability,
        "DeviceGetPciInfo": lambda card: SimpleNamespace(pciDeviceId=0x15F810DE),
        "SystemGetDriverVersion": lambda: "550.54.15",
    }
    monkeypatch.setattr(ctypes, "CDLL", lambda name: None)
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", function)
    return calls


def test_nvml_without_nvidia_smi(nvml):
    survey = gpus.detect_gpus()
    assert cards(survey) == [(0, "NVIDIA L4", "8.9"), (1, "Graphics Device", "6.0")]
    assert (survey.source, survey.driver, nvml) == ("NVML", "550.54.15", ["init", "shutdown"])


def test_a_broken_nvml_gives_way_to_the_kernel(nvml, root, monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    plug_in(root, "0000:01:00.0", "0x2330")
    assert (gpus.detect_gpus().source, nvml) == ("PCI", [])


@pytest.mark.parametrize(
    ("driver", "level"),
    [("390.157", "9.1"), ("470.82", "11.4"), ("580.65.06", "13.0"), ("304.1", None), ("", None)],
)
def test_the_cuda_level_of_a_driver(driver, level):
    assert releases.level_of_driver(driver) == (level and Version.parse(level))


@pytest.mark.parametrize(
    "row",
    [
        *("7.5 2.0 5.3", "8.0 2.0 6.2", "9.0 3.0 7.0", "9.1 3.0 7.2", "10.2 3.0 7.5"),
        *("11.0 3.5 8.0", "11.1 3.5 8.6", "11.8 3.5 9.0", "12.6 5.0 9.0", "12.8 5.0 12.0"),
        *("12.9 5.0 12.1", "13.0 7.5 12.1"),
    ],
)
def test_the_oldest_and_newest_chip_of_a_release(row):
    release, *ends = row.split()
    chips = releases.chips_of(Version.parse(release))
    assert [str(chips[0]), str(chips[-1])] == ends
