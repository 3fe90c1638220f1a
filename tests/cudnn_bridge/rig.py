"""The bridge on the stand-in, both loaded with ctypes."""

from ctypes import (
    CDLL,
    Structure,
    byref,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_long,
    c_size_t,
    c_void_p,
)

SUCCESS, NOT_INITIALIZED, BAD_PARAM, NOT_SUPPORTED = 0, 1, 3, 9
DEFAULT_MATH, TENSOR_MATH, FMA_MATH = 0, 1, 3
NO_WORKSPACE, PREFER_FASTEST, WITHIN_LIMIT = range(3)
ROOM = 32
ANCHOR = "libcudnn-bridge-anchor.so"


class OldResult(Structure):
    _fields_ = (("algorithm", c_int), ("status", c_int), ("time", c_float), ("memory", c_size_t))


class NewResult(Structure):
    _fields_ = (*OldResult._fields_, ("determinism", c_int), ("math", c_int), ("rest", c_int * 3))


def result(algorithm, status=0, time=1, memory=0, math=FMA_MATH):
    return NewResult(algorithm, status, time, memory, 0, math)


def words(*numbers):
    """Arguments as wide as a pointer."""
    return [c_size_t(number) for number in numbers]


def ints(*numbers):
    return (c_int * len(numbers))(*numbers)


def open_bridge(folder, major=5):
    bridge = CDLL(folder / f"libcudnn.so.{major}")
    bridge.cudnnGetErrorString.restype = c_char_p
    return bridge


class Rig:
    def __init__(self, folder, major=5):
        self.bridge, self.stand_in = open_bridge(folder, major), CDLL(folder / ANCHOR)
        self.answer(0)
        self.handle = self.new_handle()
        self.convolution = self.create("Convolution")
        assert self.bridge.cudnnSetConvolution2dDescriptor(self.convolution, *[1] * 8) == SUCCESS

    def new_handle(self):
        made = c_void_p()
        assert self.bridge.cudnnCreate(byref(made)) == SUCCESS
        return made

    def create(self, kind):
        made = c_void_p()
        assert self.bridge[f"cudnnCreate{kind}Descriptor"](byref(made)) == SUCCESS
        return made

    def message(self, status):
        return self.bridge.cudnnGetErrorString(status).decode()

    def answer(self, status):
        c_int.in_dll(self.stand_in, "status").value = status

    def rank(self, *results, workspaces=None):
        """Sets what the stand-in ranks, and the workspace that it states for each algorithm."""
        (NewResult * ROOM).in_dll(self.stand_in, "ranking")[: len(results)] = results
        c_int.in_dll(self.stand_in, "ranked").value = len(results)
        sizes = [(workspaces or {}).get(algorithm, 0) for algorithm in range(ROOM)]
        (c_long * ROOM).in_dll(self.stand_in, "workspaces")[:] = sizes

    def last_call(self, kind):
        return (c_char * 400).in_dll(self.stand_in, f"last_{kind}_call").value.decode()

    def math(self):
        math = c_int(-1)
        self.stand_in.cudnnGetConvolutionMathType(self.convolution, byref(math))
        return math.value

    def get(self, direction, preference, limit=0):
        choice = c_int(-1)
        status = self.bridge[f"cudnnGetConvolution{direction}Algorithm"](
            self.handle, *words(2, 3), self.convolution, *words(4, preference, limit), byref(choice)
        )
        return status, choice.value

    def find(self, name, room=10):
        """Gives the status and the results, having checked that nothing else was written."""
        untouched = (-1, -1, -1, 1)
        count, results = c_int(0), (OldResult * ROOM)(*[untouched] * ROOM)
        output = (room, byref(count), results)
        if name.endswith("Ex"):
            operands = (self.handle, *words(2, 3, 4, 5), self.convolution, *words(6, 7))
            status = self.bridge[name](*operands, *output, *words(8, 2**40))
        else:
            status = self.bridge[name](
                self.handle, *words(2, 3), self.convolution, *words(4), *output
            )
        rows = [(r.algorithm, r.status, r.time, r.memory) for r in results]
        assert count.value <= room and set(rows[count.value :]) == {untouched}
        return status, rows[: count.value]
