"""The GPUs of a machine: from nvidia-smi, else NVML, else the kernel. Each fails somewhere."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.cuda import cards, releases
from rebuild.cuda.arch import Arch
from rebuild.cuda.releases import Version
from rebuild.system import places, process
from rebuild.system.text import text_or_nothing

# Drivers up to 470 reject compute_cap, and with it the whole query.
QUERIES = (
    "index,name,compute_cap,driver_version,pci.device_id",
    "index,name,driver_version,pci.device_id",
)
# What CUDA opens first: on Linux, and under WSL.
DEVICE_FILES = ("dev/nvidiactl", "dev/dxg")
_SECONDS_FOR_SMI = 30
# On these cards cuda-compat fails with error 804.
_WITHOUT_COMPAT = re.compile(r"geforce|titan|\bgtx\b", re.IGNORECASE)
_ROOT = Path("/")


@dataclass(frozen=True)
class Gpu:
    """`arch` is None for a card that neither its driver nor our tables can place."""

    name: str
    arch: Arch | None
    index: int = 0


@dataclass(frozen=True)
class GpuSurvey:
    """`problem` is what a broken driver said. Its cards are listed all the same.

    cuda-compat is a newer libcuda, with which an older data-centre driver runs a newer toolkit.
    `compat` is then the driver that it came from, and `driver` is still the kernel's.
    """

    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    source: str = ""
    problem: str = ""
    device_files: bool = False
    compat: str = ""

    @property
    def driver_cuda(self) -> Version | None:
        return releases.level_of_driver(self.compat or self.driver)

    @property
    def archs(self) -> list[Arch]:
        return sorted({gpu.arch for gpu in self.gpus if gpu.arch})

    @property
    def driver_works(self) -> bool:
        """Whether a driver answers for the cards, as against their merely being on the bus."""
        return self.source in ("nvidia-smi", "NVML") or (
            self.source == "/proc" and not self.problem
        )

    @property
    def why_no_kernels(self) -> str:
        """Empty if there is a GPU to try kernels on."""
        if not self.gpus:
            return "no GPU here"
        if not self.driver_works:
            return f"the driver does not work ({self.problem or 'it is not loaded'})"
        return "" if self.device_files else "there is no /dev/nvidiactl here"


def detect_gpus() -> GpuSurvey:
    return replace(_ask(), device_files=any((_ROOT / name).exists() for name in DEVICE_FILES))


def usable_gpus() -> GpuSurvey:
    """This machine's, at the CUDA level that a program started from here would get."""
    survey = detect_gpus()
    if not survey.driver or any(_WITHOUT_COMPAT.search(gpu.name) for gpu in survey.gpus):
        return survey
    compat = _loaded_libcuda().resolve().name.removeprefix("libcuda.so.")
    return replace(survey, compat=compat) if _branch(compat) > _branch(survey.driver) else survey


def shareable_memory(device: str) -> int:
    """The bytes that several processes can have of a card. 0 if it takes one, or does not say."""
    query = ["--query-gpu=memory.free,compute_mode", "--format=csv,noheader,nounits"]
    command = [shutil.which("nvidia-smi") or "nvidia-smi", "-i", device, *query]
    answer = process.run(command, timeout=_SECONDS_FOR_SMI).stdout
    free = re.search(r"^(\d+), Default$", answer, re.MULTILINE)
    return int(free[1]) << 20 if free else 0


def _ask() -> GpuSurvey:
    problem = ""
    if smi := shutil.which("nvidia-smi"):
        for query in QUERIES:
            command = [smi, f"--query-gpu={query}", "--format=csv,noheader"]
            result = process.run(command, timeout=_SECONDS_FOR_SMI)
            if (found := read_smi_rows(result.stdout.splitlines())).gpus:
                return found
            problem = "nvidia-smi does not answer" if result.timed_out else result.output
            if "not a valid field" not in problem:
                break
    first_line = "" if "No devices" in problem else problem.partition("\n")[0]
    return _ask_nvml() or replace(_ask_kernel(), problem=first_line)


def read_smi_rows(lines: Iterable[str]) -> GpuSurvey:
    """The answer to either of `QUERIES`. Warnings and other noise are passed over."""
    gpus, driver = [], ""
    for line in lines:
        fields = [field.strip() for field in line.split(",")]
        if len(fields) not in (4, 5) or not re.fullmatch(r"\d{1,4}", fields[0], re.ASCII):
            continue
        index, name, *capability, driver, pci = fields
        device = re.match(r"0x([0-9a-f]{4})", pci.lower())
        arch = identify(name, "".join(capability), int(device[1], 16) if device else None)
        gpus.append(Gpu(name, arch, int(index)))
    return GpuSurvey(tuple(gpus), driver, "nvidia-smi")


def identify(name: str, capability: str = "", pci_device: int | None = None) -> Arch | None:
    """The driver's word first, then the PCI id, and only then the name: cards get rebadged."""
    with suppress(ValueError):
        return Arch.parse(capability)
    if pci_device is not None and (chip := cards.chip_of_pci_device(pci_device)):
        return chip
    chips = cards.chips_of_card(name)
    return chips[0] if len(chips) == 1 else None


def _ask_nvml() -> GpuSurvey | None:
    import ctypes

    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None

    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            gpus = []
            for index in range(pynvml.nvmlDeviceGetCount()):
                card = pynvml.nvmlDeviceGetHandleByIndex(index)
                name, capability, device = pynvml.nvmlDeviceGetName(card), "", None
                with suppress(pynvml.NVMLError):
                    capability = "{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(card))
                with suppress(pynvml.NVMLError):
                    device = pynvml.nvmlDeviceGetPciInfo(card).pciDeviceId >> 16
                gpus.append(Gpu(name, identify(name, capability, device), index))
            driver = pynvml.nvmlSystemGetDriverVersion()
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return None
    return GpuSurvey(tuple(gpus), driver, "NVML") if gpus else None


def _ask_kernel() -> GpuSurvey:
    names = {
        path.parent.name.lower(): model[1].strip()
        for path in _ROOT.glob("proc/driver/nvidia/gpus/*/information")
        if (model := re.search(r"^Model:(.*)", text_or_nothing(path), re.MULTILINE))
    }
    devices = {
        slot.name: text_or_nothing(slot / "device")
        for slot in _ROOT.glob("sys/bus/pci/devices/*")
        if text_or_nothing(slot / "vendor") == "0x10de"
        and text_or_nothing(slot / "class")[:6] in ("0x0300", "0x0302")
    }
    return read_kernel_facts(names, devices, text_or_nothing(_ROOT / "proc/driver/nvidia/version"))


def read_kernel_facts(names: dict[str, str], devices: dict[str, str], module: str) -> GpuSurvey:
    """From the model and the device id in each PCI slot, and the kernel module's banner."""
    gpus = []
    for index, slot in enumerate(sorted(names.keys() | devices.keys())):
        name = names.get(slot, "").strip() or "Unknown"
        code = re.fullmatch(r"0x([0-9a-f]{4})", devices.get(slot, ""))
        if name == "Unknown" and code:
            name = f"PCI device 10de:{code[1]}"
        gpus.append(Gpu(name, identify(name, pci_device=int(code[1], 16) if code else None), index))
    driver = re.search(r"\s(\d{3}\.[\d.]+)\s", module)
    source = "/proc" if names else "PCI" if devices else ""
    return GpuSurvey(tuple(gpus), driver[1] if driver else "", source)


def _branch(driver: str) -> int:
    number = re.match(r"[0-9]{3,4}\b", driver)
    return int(number[0]) if number else 0


def _loaded_libcuda() -> Path:
    """As the loader looks: in LD_LIBRARY_PATH, then in its cache, which containers set up."""
    for folder in places.folders_in("LD_LIBRARY_PATH"):
        if os.path.isfile(folder / "libcuda.so.1"):
            return folder / "libcuda.so.1"
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    listing = process.run([ldconfig, "-p"], timeout=30).stdout if ldconfig else ""
    entry = re.search(r"^\s*libcuda\.so\.1 \([^)]*64.*?\) => (.+)", listing, re.MULTILINE)
    return Path(entry[1] if entry else os.devnull)
